package cupti

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"gogpu/gogpu/libraries"
)

func TestSearchOrder(t *testing.T) {
	site, toolkit := t.TempDir(), t.TempDir()
	t.Setenv("GOGPU_CUPTI", "")
	t.Setenv("CONDA_PREFIX", "")
	t.Setenv("CUDA_HOME", toolkit)
	all := []string{
		site + "/nvidia/cu13/lib/libcupti.so.13", site + "/nvidia/cuda_cupti/lib/libcupti.so.12",
		toolkit + "/extras/CUPTI/lib64/libcupti.so.12",
	}
	for _, path := range all {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	libraries.SetPackageDirs([]string{site})
	const others = "7f00-7f01 r-xp 00000000 08:01 12   /opt/libcupti.so.13/libtorch.so\n"
	for driver, want := range map[int][]string{0: all, 13000: all, 12040: all[1:]} {
		if got := candidates(others, driver); !slices.Equal(got[:len(want)], want) {
			t.Errorf("driver %d: got %v", driver, got)
		}
	}
	for _, path := range []string{"/my env/lib/libcupti.so.2025.3.1", "/torch/lib/libcupti-ae79a72e.so.12"} {
		maps := others + "7f02-7f03 r-xp 00000000 08:01 13   " + path + "\n" + others
		if got := candidates(maps, 13000); !slices.Equal(got, []string{path}) {
			t.Errorf("with %s loaded: got %v", path, got)
		}
	}
}

func TestOnlyKnownReleasesAreRead(t *testing.T) {
	for version, want := range map[int]string{17: "", 18: "12 (API 18)", 130001: "13.0.1", 130501: "13.5.1", 140000: ""} {
		if got, err := release(version); got != want || (err != nil) != (want == "") {
			t.Errorf("%d: got %q and %v", version, got, err)
		}
	}
}

func TestClockConvertsAnyRate(t *testing.T) {
	const epoch = 1_800_000_000_000_000_001 // more digits than a float64 holds
	now := time.Now()
	for _, rate := range []uint64{1, 3} {
		c := clock{reading{epoch, now}, reading{epoch + 1000*rate, now.Add(1000)}}
		if from, to, ok := c.interval(epoch-5*rate, epoch+701*rate); from != -5 || to != 701 || !ok {
			t.Errorf("rate %d: got %d to %d, %v", rate, from, to, ok)
		}
		for _, bad := range [][2]uint64{{0, 0}, {epoch, 0}, {epoch + 2, epoch + 1}, {1e14, 1e14 + 5}, {epoch, 1 << 63}, {epoch, 1<<64 - 1}} {
			if _, _, ok := c.interval(bad[0], bad[1]); ok {
				t.Errorf("rate %d: %v was accepted", rate, bad)
			}
		}
	}
	if _, _, ok := (clock{reading{epoch, now}, reading{1e14, now.Add(1000)}}).interval(epoch+1, epoch+2); ok {
		t.Error("a clock that was changed was trusted")
	}
}
