package cupti

// #include <stdlib.h>
// #include "activity.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"go.uber.org/zap"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/libraries"
	"gogpu/gogpu/logs"
)

// Library is the process's CUPTI. Version is empty if it is not known.
type Library struct{ Path, Version string }

var search struct {
	sync.Mutex
	chosen *Library
}

var mapped = regexp.MustCompile(`(?m) (/(?:.*/)?libcupti(?:-\w+)?\.so[.\d]*)$`)

// candidates lists the libraries to try, best first. maps is the text of /proc/self/maps.
func candidates(maps string, driver int) []string {
	if setting := os.Getenv("GOGPU_CUPTI"); setting != "" {
		return []string{setting} // falling back would hide a typing error
	}
	if loaded := mapped.FindStringSubmatch(maps); loaded != nil {
		return loaded[1:] // a second copy would fight it for the driver
	}
	return libraries.Candidates("libcupti", "cuda_cupti", driver)
}

// release names a version of CUPTI's API. CUDA 12 counted them from 18, and 13 began to write xxyyzz.
func release(version int) (string, error) {
	switch {
	case version == 0:
		return "", nil
	case version >= 18 && version < 100:
		return fmt.Sprintf("12 (API %d)", version), nil
	case version/10000 == 13:
		return fmt.Sprintf("13.%d.%d", version/100%100, version%100), nil
	}
	return "", fmt.Errorf("its API version is %d, and gogpu reads only the records of CUPTI 12 and 13", version)
}

func open(path string, driver int) (string, error) {
	if driver == 0 {
		// Without a driver, any call to CUPTI 13.2 crashes the process, even one for its version.
		if _, err := os.Stat(path); err != nil {
			return "", errors.New("no such file")
		}
		return "", nil
	}
	text := C.CString(path)
	defer C.free(unsafe.Pointer(text))
	runtime.LockOSThread() // dlerror's text belongs to the thread
	defer runtime.UnlockOSThread()
	var version C.uint32_t
	if why := C.gg_cupti_open(text, &version); why != nil {
		return "", errors.New(C.GoString(why))
	}
	return release(int(version))
}

// Find loads CUPTI, once. driver is the driver's CUDA version, such as 12040.
// It is 0 without a GPU, and then the library is only located and must not be started.
func Find(driver int) (*Library, error) {
	search.Lock()
	defer search.Unlock()
	if search.chosen != nil {
		return search.chosen, nil
	}
	maps, _ := os.ReadFile("/proc/self/maps")
	var reasons []string
	for _, path := range candidates(string(maps), driver) {
		version, err := open(path, driver)
		if err == nil {
			search.chosen = &Library{path, version}
			logs.L().Info("CUPTI", zap.String("path", path), zap.String("version", version))
			return search.chosen, nil
		}
		reasons = append(reasons, path+": "+strings.TrimPrefix(err.Error(), path+": "))
	}
	wheel := "nvidia-cuda-cupti-cu12"
	if driver >= 13000 {
		wheel = "nvidia-cuda-cupti"
	}
	return nil, fault.Other.Errorf("CUPTI, which profile() needs, was not found: run `pip install %s` and restart Python, "+
		"or set GOGPU_CUPTI to a libcupti.so. Tried %s", wheel, strings.Join(reasons, "; "))
}
