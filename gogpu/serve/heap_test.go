package serve

import (
	"runtime"
	runtimemetrics "runtime/metrics"
	"testing"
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
