package encode

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"gogpu/gogpu/encode/model"
	"gogpu/gogpu/encode/seeded"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/internal/testkit"
	"gogpu/gogpu/store"
	"gogpu/gogpu/tensor"
)

// watched is a pass with something to do before each batch.
type watched struct {
	model.Pass
	before func() error
}

func (w watched) Run(ctx context.Context, b *model.Batch, out uintptr) error {
	if err := w.before(); err != nil {
		return err
	}
	return w.Pass.Run(ctx, b, out)
}

// openOnCPUs has a lane for each function, and batches of one text.
func openOnCPUs(t *testing.T, before ...func() error) *Encoder {
	folder := t.TempDir()
	testkit.Must(t, seeded.Write(folder, seeded.Tiny, 0))
	e, err := Open(t.Context(), folder, Options{Devices: slices.Repeat([]int{tensor.Host}, len(before))})
	testkit.Must(t, err)
	t.Cleanup(e.Close)
	for i, l := range e.lanes {
		l.pass, l.maxTexts = watched{l.pass, before[i]}, 1
	}
	return e
}

func nothing() error { return nil }

var letters = Input{Texts: []string{"a", "b", "c", "d", "e", "f", "g", "h"}}

func TestASlowDeviceTakesFewerBatches(t *testing.T) {
	rest := make(chan struct{})
	e, in := openOnCPUs(t, func() error { <-rest; return nil }, nothing), letters
	var done atomic.Int64
	in.Progress = func(texts int) {
		if done.Add(int64(texts)) == 7 {
			close(rest)
		}
	}
	rows, err := e.Encode(t.Context(), in)
	testkit.Must(t, err)
	alone, err := openOnCPUs(t, nothing).Encode(t.Context(), letters)
	testkit.Must(t, err)
	if !slices.Equal(e.Counts(), []int64{1, 7}) || !slices.Equal(rows, alone) {
		t.Errorf("the devices took %v texts, or gave other rows than one does", e.Counts())
	}
}

func TestAFailedBatchEndsOnlyItsCall(t *testing.T) {
	for words, fail := range map[string]func() error{"lost": func() error { return errors.New("lost") }, "broken": func() error { panic("broken") }} {
		for _, failing := range []int64{1, 8} {
			var batches atomic.Int64
			once := func() error {
				if batches.Add(1) == failing {
					return fail()
				}
				return nil
			}
			e := openOnCPUs(t, once, once)
			_, err := e.Encode(t.Context(), letters)
			testkit.Fails(t, err, fault.Other, words)
			_, err = e.Encode(t.Context(), letters)
			testkit.Must(t, err)
		}
	}
}

func TestClosingLetsTheRunningBatchFinish(t *testing.T) {
	var e *Encoder
	e = openOnCPUs(t, func() error {
		go e.Close()
		<-e.closed
		return nil
	})
	_, err := e.Encode(t.Context(), Input{Texts: []string{"a"}})
	testkit.Must(t, err)
	e.Close()
	_, err = e.Encode(t.Context(), letters)
	testkit.Fails(t, err, fault.Value, "closed")
}

func TestItsFilesAreTheWholeModel(t *testing.T) {
	e, folder := openOnCPUs(t, nothing), t.TempDir()
	for _, name := range e.Files() {
		data, err := os.ReadFile(filepath.Join(e.settings.Folder, name))
		testkit.Must(t, errors.Join(err, store.Write(filepath.Join(folder, name), data)))
	}
	copied, err := Open(t.Context(), folder, Options{Devices: []int{tensor.Host}})
	testkit.Must(t, err)
	defer copied.Close()
	if copied.settings.Config != e.settings.Config || len(e.Files()) != 6 {
		t.Errorf("%v gave %+v", e.Files(), copied.settings.Config)
	}
}

func TestBytesThatAreNotUTF8(t *testing.T) {
	in, err := openOnCPUs(t, nothing).Tokenize(t.Context(), Input{Texts: []string{"a\xff\xe2\x82b \xf0", "ab"}})
	testkit.Must(t, err)
	if !slices.Equal(in.IDs[:in.Lengths[0]], in.IDs[in.Lengths[0]:]) {
		t.Errorf("got %v", in)
	}
}
