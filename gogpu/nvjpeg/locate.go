// Package nvjpeg decodes and encodes JPEGs on a GPU with NVIDIA's library, which it loads at run time.
package nvjpeg

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "bind.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"go.uber.org/zap"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/libraries"
	"gogpu/gogpu/logs"
)

// Installed is the process's nvJPEG.
type Installed struct{ Path, Version string }

var search struct {
	sync.Mutex
	chosen *Installed
}

func open(path string, driver int) (string, error) {
	text := C.CString(path)
	defer C.free(unsafe.Pointer(text))
	runtime.LockOSThread() // dlerror's text belongs to the thread
	defer runtime.UnlockOSThread()
	var v [3]C.int
	if why := C.gg_jpeg_open(text, &v[0]); why != nil {
		return "", errors.New(C.GoString(why))
	}
	version := fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2])
	switch {
	case v[0] != 12 && v[0] != 13:
		return "", fmt.Errorf("it is version %s, and gogpu knows 12 and 13", version)
	case driver != 0 && int(v[0]) > driver/1000:
		return "", fmt.Errorf("it is for CUDA %d, and the driver supports CUDA %d", v[0], driver/1000)
	}
	return version, nil
}

// Find loads nvJPEG, once. It needs no GPU.
func Find() (Installed, error) {
	search.Lock()
	defer search.Unlock()
	if search.chosen != nil {
		return *search.chosen, nil
	}
	driver := cuda.DriverVersion()
	paths := libraries.Candidates("libnvjpeg", "nvjpeg", driver)
	if setting := os.Getenv("GOGPU_NVJPEG"); setting != "" {
		paths = []string{setting} // falling back would hide a typing error
	}
	var reasons []string
	for _, path := range paths {
		version, err := open(path, driver)
		if err == nil {
			search.chosen = &Installed{path, version}
			logs.L().Info("nvJPEG", zap.String("path", path), zap.String("version", version))
			return *search.chosen, nil
		}
		reasons = append(reasons, path+": "+strings.TrimPrefix(err.Error(), path+": "))
	}
	return Installed{}, fault.Other.Errorf("nvJPEG, which decodes and encodes JPEGs on a GPU, was not found: run "+
		"`pip install nvidia-nvjpeg nvidia-nvjpeg-cu12` (gogpu's nvjpeg extra), or set GOGPU_NVJPEG to a libnvjpeg.so. Tried %s", strings.Join(reasons, "; "))
}
