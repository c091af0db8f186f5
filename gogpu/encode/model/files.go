package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/store"
)

// maxJSON bounds settings, tokenizers and the headers of weights.
const maxJSON = 256 << 20

// ReadFile reads a file of the model's folder. Errors name it.
func (s *Settings) ReadFile(name string) ([]byte, error) {
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("it names %q, which is outside its folder", name)
	}
	file, size, err := store.OpenFile(filepath.Join(s.Folder, name))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	defer func() { _ = file.Close() }()
	if size > maxJSON {
		return nil, fmt.Errorf("%s: expected at most %s, got %s", name, fault.Bytes(maxJSON), fault.Bytes(size))
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, fmt.Errorf("%s: %w", name, store.Cause(err))
	}
	s.Read = append(s.Read, name)
	return data, nil
}

func (s *Settings) readJSON(name string, into any) error {
	data, err := s.ReadFile(name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", name, err)
	}
	return nil
}

func optional(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
