package compile

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	includeLine   = regexp.MustCompile(`(?:^|\*/)[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">]|(\S.*))`)
	defineLine    = regexp.MustCompile(`#[ \t]*define[ \t]+(\w+)(.*)`)
	includeOption = regexp.MustCompile(`^(?:-I|--include-path)[= ]?\s*(.+)`)
	forcedInclude = regexp.MustCompile(`^(?:-include|--pre-include)[= ]\s*(.+)`)

	macroUse  = regexp.MustCompile(`^(\w+)(?:\(([\w./]+)\))?\s*(?://.*)?$`)
	macroPath = regexp.MustCompile(`^(?:\((\w+)\))?\s*(?:"([^"]+)"|<([\w./]+)>)\s*(?://.*)?$`)
	word      = regexp.MustCompile(`\w+`)
)

// headerScan follows #include lines, taken or not, since NVRTC does not report what it read.
type headerScan struct {
	dirs, options []string
	seen          map[string]bool
	prints        []string
	macros        map[string][]string // the text after the name, in every definition
	computed      [][2]string         // each #include of a macro, and the folder of its file
}

// includedFiles fingerprints the user's headers, so that editing one compiles again.
func includedFiles(r *Request) (prints []string, complete bool) {
	s := headerScan{dirs: slices.Clone(r.IncludeDirs), options: r.Options, seen: map[string]bool{}, macros: map[string][]string{}}
	source := strings.TrimPrefix(r.Source, "\ufeff")
	for _, option := range r.Options {
		if match := includeOption.FindStringSubmatch(option); match != nil {
			s.dirs = append(s.dirs, match[1])
		} else if match := forcedInclude.FindStringSubmatch(option); match != nil {
			source += fmt.Sprintf("\n#include %q", match[1])
		}
	}
	for _, d := range r.Defines {
		source += fmt.Sprintf("\n#define %s %s", d.Name, d.Value)
	}
	complete = s.text(source, ".")
	// A header that a macro names may define that macro again.
	for known := -1; complete && known < len(s.seen); {
		known = len(s.seen)
		for _, c := range s.computed {
			names := s.expand(c[0])
			complete = complete && len(names) > 0
			for _, name := range names {
				complete = complete && s.file(name, c[1])
			}
		}
	}
	return s.prints, complete
}

func (s *headerScan) text(text, home string) bool {
	for line := range strings.Lines(text) {
		if !strings.Contains(line, "#") { // the patterns are slow on a library's megabytes
			continue
		}
		if match := defineLine.FindStringSubmatch(line); match != nil {
			s.macros[match[1]] = append(s.macros[match[1]], match[2])
		}
		if match := includeLine.FindStringSubmatch(line); match != nil && match[1] == "" {
			s.computed = append(s.computed, [2]string{match[2], home})
		} else if match != nil && !s.file(match[1], home) {
			return false
		}
	}
	return true
}

func (s *headerScan) file(name, home string) bool {
	places := append([]string{home}, s.dirs...)
	if filepath.IsAbs(name) {
		places = []string{"/"}
	}
	for _, dir := range places {
		path := findIn([]string{dir}, name)
		if path == "" || s.seen[path] {
			continue
		}
		s.seen[path] = true
		data, err := os.ReadFile(path)
		s.prints = append(s.prints, fmt.Sprintf("%s %x", path, sha256.Sum256(data)))
		if err != nil || !s.text(strings.TrimPrefix(string(data), "\ufeff"), filepath.Dir(path)) {
			return false
		}
	}
	return true
}

// expand lists the files that NAME or NAME(argument) may stand for, as in CUTLASS's
// `#define CUDA_STD_HEADER(header) <cuda/std/header>`. It gives nil unless every definition is that plain.
func (s *headerScan) expand(use string) (names []string) {
	call := macroUse.FindStringSubmatch(use)
	if call == nil || s.inOptions(call[1]) {
		return nil
	}
	for _, definition := range s.macros[call[1]] {
		match := macroPath.FindStringSubmatch(definition)
		if match == nil {
			return nil
		}
		angled := word.ReplaceAllStringFunc(match[3], func(w string) string {
			if w == match[1] {
				return call[2]
			}
			return w
		})
		// The preprocessor would go on to expand the words between angle brackets.
		if slices.ContainsFunc(word.FindAllString(angled, -1), func(w string) bool { return s.macros[w] != nil || s.inOptions(w) }) {
			return nil
		}
		names = append(names, match[2]+angled)
	}
	return names
}

func (s *headerScan) inOptions(macro string) bool {
	return slices.ContainsFunc(s.options, func(option string) bool {
		return slices.Contains(word.FindAllString(strings.TrimPrefix(option, "-D"), -1), macro)
	})
}
