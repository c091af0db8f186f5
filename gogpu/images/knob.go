package images

import (
	"os"
	"strconv"
)

func knob(name string, value int) int {
	if n, err := strconv.Atoi(os.Getenv("GOGPU_K_" + name)); err == nil {
		return n
	}
	return value
}
