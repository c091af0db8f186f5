package pybind

import (
	"path/filepath"

	"gogpu/gogpu/kernel"
	"gogpu/gogpu/store"
)

// KernelHeaders is kernel.Kernel.Headers.
func KernelHeaders(h Handle) ([]string, error) {
	k, err := resultOf[*kernel.Kernel](h)
	if err != nil {
		return nil, err
	}
	return k.Headers(), nil
}

// TuningDir is the folder of remembered searches, or "" when there is no cache.
func TuningDir() string {
	if store.CacheDir() == "" {
		return ""
	}
	return filepath.Join(store.CacheDir(), "tuning")
}
