// Package libraries lists the places that may hold one of NVIDIA's optional libraries.
package libraries

import (
	"os"
	"path/filepath"
	"sync/atomic"
)

var packageDirs atomic.Pointer[[]string]

// SetPackageDirs names the folders in which to look for NVIDIA's pip wheels.
func SetPackageDirs(dirs []string) { packageDirs.Store(&dirs) }

// Candidates lists the files to try for a library such as "libcupti", best first. wheel is its folder in CUDA 12's
// wheels. driver is the driver's CUDA version, such as 12040, or 0 without a GPU.
func Candidates(library, wheel string, driver int) (paths []string) {
	names := []string{library + ".so.13", library + ".so.12"}
	if driver != 0 && driver < 13000 {
		names = names[1:]
	}
	// Wheels come first, since a torch that is imported later will load one of them.
	var dirs []string
	if packages := packageDirs.Load(); packages != nil {
		for _, wheel := range []string{"cu13", wheel} {
			for _, dir := range *packages {
				dirs = append(dirs, filepath.Join(dir, "nvidia", wheel, "lib"))
			}
		}
	}
	for _, root := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda"} {
		if root != "" {
			dirs = append(dirs, root+"/lib64", root+"/lib", root+"/extras/CUPTI/lib64")
		}
	}
	for _, dir := range dirs {
		for _, name := range names {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	return append(paths, names...)
}
