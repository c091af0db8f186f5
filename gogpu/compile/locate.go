package compile

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/logs"
)

// Toolchain is a loaded NVRTC with the headers that go with it.
type Toolchain struct {
	Path     string
	Includes []string
	library  *nvrtc
}

// Version is NVRTC's, such as "12.9".
func (t *Toolchain) Version() string { return fmt.Sprintf("%d.%d", t.library.major, t.library.minor) }

// AtLeast reports whether NVRTC is of that version or later.
func (t *Toolchain) AtLeast(major, minor int) bool {
	return 100*t.library.major+t.library.minor >= 100*major+minor
}

// Complete reports whether the headers include both cuda_fp16.h and what mma.h needs.
func (t *Toolchain) Complete() bool { return complete(t.Includes) }

func complete(includes []string) bool {
	return findIn(includes, "cuda_fp16.h") != "" && findIn(includes, "crt/mma.h") != ""
}

func findIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

var search struct {
	sync.Mutex
	packages []string
	chosen   map[[2]int]*Toolchain
}

// SetPackageDirs names the folders in which to look for NVIDIA's pip wheels.
func SetPackageDirs(dirs []string) {
	search.Lock()
	defer search.Unlock()
	search.packages, search.chosen = dirs, nil
}

// install is a place that may hold NVRTC, headers or both, for one major version of CUDA.
type install struct {
	library  string
	major    int
	includes []string
}

var cudaVersion = regexp.MustCompile(`#define CUDA_VERSION (\d+)\d{3}`)

func existing(dirs ...string) []string {
	return slices.DeleteFunc(dirs, func(dir string) bool { _, err := os.Stat(dir); return err != nil })
}

// installsAt reads a toolkit, or the folder of an NVRTC wheel. CUDA 12's wheels keep their headers in sibling folders.
func installsAt(root string) (found []install) {
	includes := existing(root+"/include", root+"/include/cccl",
		root+"/targets/x86_64-linux/include", root+"/targets/x86_64-linux/include/cccl")
	if parent := filepath.Dir(root); filepath.Base(root) == "cuda_nvrtc" {
		includes = existing(parent+"/cuda_runtime/include", parent+"/cuda_nvcc/include", parent+"/cuda_cccl/include")
	}
	header, _ := os.ReadFile(findIn(includes, "cuda.h"))
	headersFor := 0
	if match := cudaVersion.FindSubmatch(header); match != nil {
		headersFor, _ = strconv.Atoi(string(match[1]))
	}
	for _, major := range []int{13, 12} {
		here := install{major: major, library: findIn([]string{root + "/lib64", root + "/lib"}, soname(major))}
		if headersFor == major {
			here.includes = includes
		}
		found = append(found, here)
	}
	return found
}

func soname(major int) string { return "libnvrtc.so." + strconv.Itoa(major) }

func installs(packages []string) (found []install) {
	var roots []string
	for _, wheel := range []string{"cu13", "cuda_nvrtc"} {
		for _, dir := range packages {
			roots = append(roots, filepath.Join(dir, "nvidia", wheel))
		}
	}
	for _, root := range append(roots, os.Getenv("CUDA_HOME"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda") {
		if root != "" {
			found = append(found, installsAt(root)...)
		}
	}
	return append(found, install{library: soname(13), major: 13}, install{library: soname(12), major: 12})
}

// candidates lists the libraries to try, best first, each with the headers of its major version.
func candidates(packages []string) []install {
	all := installs(packages)
	if setting := os.Getenv("GOGPU_NVRTC"); setting != "" {
		// A setting is obeyed or fails: falling back would hide a typing error.
		chosen := install{library: setting}
		for _, near := range installsAt(filepath.Dir(filepath.Dir(setting))) {
			if near.library != "" && chosen.major == 0 || strings.HasPrefix(filepath.Base(setting), soname(near.major)) {
				chosen.major, chosen.includes = near.major, near.includes
			}
		}
		return []install{withHeaders(chosen, all)}
	}
	var whole, partial []install
	for _, one := range all {
		// torch's CUDA 13 wheels lack part of mma.h, so a complete install further down comes first.
		if one = withHeaders(one, all); one.library != "" && complete(one.includes) {
			whole = append(whole, one)
		} else if one.library != "" {
			partial = append(partial, one)
		}
	}
	return append(whole, partial...)
}

func withHeaders(one install, all []install) install {
	one.includes = append(filepath.SplitList(os.Getenv("GOGPU_CUDA_INCLUDE")), one.includes...)
	for _, other := range all {
		if other.major == one.major && !complete(one.includes) {
			for _, dir := range other.includes {
				if !slices.Contains(one.includes, dir) {
					one.includes = append(one.includes, dir)
				}
			}
		}
	}
	return one
}

// Find returns the first NVRTC that knows the compute capability (90 for sm_90) and whose code the
// driver can load. driver is the driver's CUDA version, such as 12040, or 0 when nothing will be loaded.
func Find(capability, driver int) (*Toolchain, error) {
	search.Lock()
	defer search.Unlock()
	if t := search.chosen[[2]int{capability, driver}]; t != nil {
		return t, nil
	}
	var reasons []string
	for _, candidate := range candidates(search.packages) {
		library, err := usable(candidate, capability, driver)
		if err != nil {
			reasons = append(reasons, fmt.Sprintf("\n  %s: %v", candidate.library, err))
			continue
		}
		t := &Toolchain{candidate.library, candidate.includes, library}
		if search.chosen == nil {
			search.chosen = map[[2]int]*Toolchain{}
		}
		search.chosen[[2]int{capability, driver}] = t
		logs.L().Info("NVRTC", zap.String("path", t.Path), zap.String("version", t.Version()), zap.Strings("includes", t.Includes))
		return t, nil
	}
	return nil, fault.Compile.Errorf("no NVRTC can compile for sm_%d: run `pip install -U nvidia-cuda-nvrtc-cu12`, "+
		"or set GOGPU_NVRTC to a libnvrtc.so. Tried:%s", capability, strings.Join(reasons, ""))
}

func usable(candidate install, capability, driver int) (*nvrtc, error) {
	library, err := openNVRTC(candidate.library)
	switch {
	case err != nil:
		return nil, err
	case library.major < 12:
		return nil, fmt.Errorf("version %d is older than 12", library.major)
	case driver != 0 && library.major > driver/1000:
		return nil, fmt.Errorf("it is for CUDA %d, and the driver supports CUDA %d", library.major, driver/1000)
	case !slices.Contains(library.archs, capability):
		return nil, fmt.Errorf("it knows only the architectures %v", library.archs)
	}
	return library, nil
}
