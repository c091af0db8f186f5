// Package kernels embeds the CUDA sources.
package kernels

import (
	"embed"
	"io/fs"
	"path"
	"regexp"
	"strings"
)

//go:embed */*
var files embed.FS

var include = regexp.MustCompile(`^#include "(.+)"`)

// Source returns a file with the project's own headers pasted in, so that it compiles alone.
func Source(name string) (string, error) {
	var text strings.Builder
	err := expand(&text, name, map[string]bool{})
	return text.String(), err
}

func expand(text *strings.Builder, name string, seen map[string]bool) error {
	if seen[name] {
		return nil
	}
	seen[name] = true
	data, err := files.ReadFile(name)
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(data)) {
		if match := include.FindStringSubmatch(line); match == nil {
			text.WriteString(line)
		} else if err := expand(text, match[1], seen); err != nil {
			return err
		}
	}
	return nil
}

// StandardHeaders returns stand-ins, by name, for the C headers that kernels include out of habit and NVRTC lacks.
func StandardHeaders() map[string]string {
	headers := map[string]string{}
	entries, _ := files.ReadDir("std")
	for _, entry := range entries {
		data, _ := files.ReadFile(path.Join("std", entry.Name()))
		headers[entry.Name()] = string(data)
		headers["c"+strings.TrimSuffix(entry.Name(), ".h")] = "#include <" + entry.Name() + ">\n"
	}
	return headers
}

// Files lists the sources that hold kernels, as opposed to headers.
func Files() []string {
	names, _ := fs.Glob(files, "*/*.cu")
	return names
}
