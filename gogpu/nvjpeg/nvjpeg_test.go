package nvjpeg

import (
	"bytes"
	"context"
	"image"
	"image/jpeg"
	"os"
	"testing"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/internal/testkit"
)

var must = testkit.Must

func TestAMissingLibraryIsNamedWithItsRemedy(t *testing.T) {
	defer func(found *Installed) { search.chosen = found }(search.chosen)
	search.chosen = nil
	for path, reason := range map[string]string{"/nowhere.so": "No such file", "libm.so.6": "it lacks nvjpeg"} {
		t.Setenv("GOGPU_NVJPEG", path)
		_, err := Find()
		testkit.Fails(t, err, fault.Other, "pip install", path, reason)
	}
}

func TestOneBadFileDoesNotFailItsBatch(t *testing.T) {
	gpu, err := cuda.Get(0)
	if err != nil && os.Getenv("GOGPU_REQUIRE_GPU") != "1" {
		t.Skip(err)
	}
	must(t, err)
	if _, err := Find(); err != nil {
		t.Skip(err)
	}
	s, err := Open(gpu, ForEngines)
	must(t, err)
	defer EmptyCache()
	defer s.Close()
	const count, side, bad = 5, 512, 2
	memory, err := gpu.Memory().Alloc(count*side*side, s.Stream)
	must(t, err)
	defer memory.Release()
	for _, onEngines := range []bool{false, s.Engines() > 0} {
		must(t, gpu.Zero(memory.Ptr(), count*side*side, s.Stream))
		var images []*Image
		for n := range count {
			var file bytes.Buffer
			flat := &image.Gray{Pix: bytes.Repeat([]byte{byte(100 + n)}, side*side), Stride: side, Rect: image.Rect(0, 0, side, side)}
			if must(t, jpeg.Encode(&file, flat, &jpeg.Options{Quality: 100})); n == bad {
				copy(file.Bytes()[bytes.Index(file.Bytes(), []byte("\xff\xc4"))+5:], "\x09\x09\x09\x09") // more codes than can be
			}
			ptr, room := testkit.Memory(t, int64(file.Len()))
			copy(room, file.Bytes())
			i := &Image{File: ptr, FileBytes: int64(file.Len()), Pixels: memory.Ptr() + uintptr(n*side*side), Width: side, Height: side, Channels: 1}
			if images = append(images, i); onEngines && n != bad && !s.EnginesTake(i) {
				t.Fatalf("the engines do not take image %d", n)
			}
		}
		if onEngines {
			must(t, s.DecodeOnEngines(images))
		} else {
			must(t, s.Prepare(images))
			must(t, s.DecodePrepared(images))
		}
		pixels := make([]byte, count*side*side)
		must(t, gpu.Download(context.Background(), pixels, memory.Ptr(), s.Stream))
		for n, i := range images {
			right := bytes.Count(pixels[n*side*side:][:side*side], []byte{byte(100 + n)}) == side*side
			if (i.Refused != nil) != (n == bad) || n != bad && !right {
				t.Errorf("on the engines: %t, image %d: refused with %v, right: %t", onEngines, n, i.Refused, right)
			}
		}
	}
}
