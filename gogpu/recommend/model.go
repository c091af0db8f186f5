package recommend

import (
	"context"
	"io"
	"math"
	"os"
	"path/filepath"

	"gogpu/gogpu/encode"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/folder"
	"gogpu/gogpu/store"
)

// modelFiles are the encoder's, by their names in its folder. They stay open, so that a catalogue can still be saved
// after the folder that it came from has been replaced.
type modelFiles map[string]*os.File

func (r *Recommender) openEncoder(ctx context.Context, folder string, device int) (err error) {
	r.encoder, err = encode.Open(ctx, folder, encode.Options{Name: r.Encoder, DType: r.EncoderDType, MaxTokens: r.EncoderTokens, Devices: []int{device}})
	if err != nil || r.model != nil {
		return err
	}
	r.model = modelFiles{}
	for _, name := range r.encoder.Files() {
		file, _, err := store.OpenFile(filepath.Join(folder, name))
		if err != nil {
			return fault.KindOf(err).Errorf("the encoder's %s: %w", name, err)
		}
		r.model[name] = file
	}
	return nil
}

func (m modelFiles) save(ctx context.Context, into string) error {
	for name, file := range m {
		err := store.Stream(filepath.Join(into, name), func(to io.Writer) error {
			_, err := folder.Copy(ctx, to, io.NewSectionReader(file, 0, math.MaxInt64))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m modelFiles) close() {
	for _, file := range m {
		_ = file.Close() // it is only read
	}
}
