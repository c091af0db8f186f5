package serve

import (
	"runtime"
	runtimemetrics "runtime/metrics"
	"testing"
	"time"
)

func TestGarbageIsBoundedWhileAnyServerRuns(t *testing.T) {
	t.Setenv("GOGC", "")
	catalogue := make([]byte, 8*mostGarbage)
	room := func() uint64 {
		heap := []runtimemetrics.Sample{{Name: "/gc/heap/goal:bytes"}, {Name: "/gc/heap/live:bytes"}}
		runtimemetrics.Read(heap)
		return heap[0].Value.Uint64() - heap[1].Value.Uint64()
	}
	first, second := boundGarbage(), boundGarbage()
	if first(); room() > 2*mostGarbage {
		t.Errorf("the heap may grow by %d", room())
	}
	if second(); room() < 4*mostGarbage {
		t.Error("the bound outlived the servers")
	}
	runtime.KeepAlive(catalogue)
}

func TestTheBoundLoosensWhenTheHeapShrinks(t *testing.T) {
	t.Setenv("GOGC", "")
	other := make([]byte, 8*mostGarbage)
	defer boundGarbage()()
	runtime.KeepAlive(other)
	runtime.GC()
	setting := []runtimemetrics.Sample{{Name: "/gc/gogc:percent"}}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if runtimemetrics.Read(setting); setting[0].Value.Uint64() > 50 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("a small heap may grow by only %d%%", setting[0].Value.Uint64())
		}
	}
}
