// Package compile turns CUDA C++ into machine code with NVRTC, and reads kernels' signatures from the compiler.
// It needs no GPU.
package compile

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/logs"
	"gogpu/kernels"
)

// MaxSource is the longest source accepted, in bytes.
const MaxSource = 16 << 20

// Define is one macro.
type Define struct{ Name, Value string }

// Request is everything that a compilation depends on, apart from the files that it includes.
type Request struct {
	File        string // the name in messages and line tables
	Source      string
	Defines     []Define
	Options     []string
	IncludeDirs []string
	Arch        string // such as "sm_90a"
	Driver      int    // as in Find

	prelude     string
	expressions []string
}

// Program is the result of a compilation.
type Program struct {
	Cubin   []byte
	PTX     string
	Log     string
	Lowered []string // the symbol of each name expression
}

// Arch names a compute capability. From Hopper on it is the form that allows all of the chip's instructions.
func Arch(capability int) string {
	if capability >= 90 {
		return fmt.Sprintf("sm_%da", capability)
	}
	return fmt.Sprintf("sm_%d", capability)
}

var (
	archPattern  = regexp.MustCompile(`^sm_(\d{2,3})[af]?$`)
	macroPattern = regexp.MustCompile(`^[A-Za-z_]\w*(\([\w, .]*\))?$`)
)

// Capability is the inverse of Arch.
func Capability(arch string) (int, error) {
	match := archPattern.FindStringSubmatch(arch)
	if match == nil {
		return 0, fault.Value.Errorf(`expected an arch such as "sm_80" or "sm_90a", got %q`, arch)
	}
	return strconv.Atoi(match[1])
}

// text puts the defines in the source: on the command line they would also rewrite NVRTC's built-in header.
func (r *Request) text() (string, error) {
	if len(r.Source) > MaxSource {
		return "", fault.Value.Errorf("the source has %s; the limit is %s", fault.Bytes(int64(len(r.Source))), fault.Bytes(MaxSource))
	}
	var text strings.Builder
	text.WriteString(r.prelude)
	for _, d := range r.Defines {
		if !macroPattern.MatchString(d.Name) || strings.ContainsAny(d.Value, "\r\n") {
			return "", fault.Value.Errorf("a define needs a macro name and a value on one line, got %q = %q", d.Name, d.Value)
		}
		fmt.Fprintf(&text, "#define %s %s\n", d.Name, d.Value)
	}
	fmt.Fprintf(&text, "#line 1 %q\n%s\n", r.File, strings.TrimPrefix(r.Source, "\ufeff"))
	if strings.ContainsRune(text.String(), 0) {
		return "", fault.Value.Errorf("the source contains a NUL character; if it came from a file, check its encoding")
	}
	return text.String(), nil
}

func (r *Request) flags(t *Toolchain) []string {
	flags := []string{"--gpu-architecture=" + r.Arch, "--ptxas-options=-v", "--device-as-default-execution-space"}
	// libcu++ spells the limits in kernels/std differently, and would warn of redefining each.
	flags = append(flags, "--diag-suppress=47")
	if !slices.Contains(r.Options, "-G") && !slices.Contains(r.Options, "--device-debug") {
		flags = append(flags, "--generate-line-info")
	}
	if t.AtLeast(12, 9) {
		// NVRTC's own cache would swallow the report of registers and spills.
		flags = append(flags, "--no-cache")
	}
	flags = append(flags, r.Options...)
	for _, dir := range slices.Concat(r.IncludeDirs, t.Includes) {
		flags = append(flags, "--include-path="+dir)
	}
	return flags
}

// Compile returns the program, from the disk cache if it is there.
func Compile(r Request) (*Program, error) {
	capability, err := Capability(r.Arch)
	if err != nil {
		return nil, err
	}
	text, err := r.text()
	if err != nil {
		return nil, err
	}
	toolchain, err := Find(capability, r.Driver)
	if err != nil {
		return nil, err
	}
	flags, headers := r.flags(toolchain), kernels.StandardHeaders()
	included, cacheable := includedFiles(&r)
	key := cacheKey(toolchain.Version(), toolchain.Path, text, flags, r.expressions, headers, included)
	if cacheable {
		if p := loadCached(key); p != nil {
			logs.L().Debug("kernel cache hit", zap.String("file", r.File), zap.String("key", key))
			return p, nil
		}
	}
	start := time.Now()
	p, err := toolchain.library.compile(r.File, text, headers, flags, r.expressions)
	if err != nil {
		return nil, err
	}
	logs.L().Info("compiled", zap.String("file", r.File), zap.String("arch", r.Arch), zap.Duration("took", time.Since(start)))
	// A header that was saved during the compilation may not be the one in the key.
	if after, _ := includedFiles(&r); cacheable && slices.Equal(included, after) {
		storeCached(key, p)
	}
	return p, nil
}
