package pybind

import (
	"os"
	"strings"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/libraries"
	"gogpu/gogpu/store"
)

// SetEnvironment takes the process's variables, as NAME=value. Go starts with those that the process
// was launched with, and so would miss a setting made in a notebook.
func SetEnvironment(variables []string) error {
	stale := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		stale[name] = value
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if old, ok := stale[name]; !ok || old != value {
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
		delete(stale, name)
	}
	for name := range stale {
		if strings.HasPrefix(name, "GOGPU_") || strings.HasPrefix(name, "CUDA_") {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// SetPackageDirs names the folders that may hold NVIDIA's pip wheels.
func SetPackageDirs(dirs []string) {
	compile.SetPackageDirs(dirs)
	libraries.SetPackageDirs(dirs)
}

// WriteText replaces a file, whose name is hexadecimal, whole or not at all.
func WriteText(hexPath, text string) error { return store.Write(unhex(hexPath), []byte(text)) }
