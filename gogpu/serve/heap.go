package serve

import (
	"os"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"sync"
)

// mostGarbage is how far the heap may outgrow what is live. By default it doubles, so under load a server would seem
// to leak until it held a second catalogue's worth. The catalogue has few pointers, so collecting often costs little.
const mostGarbage = 32 << 20

var heap struct {
	sync.Mutex
	servers, before int
}

// boundGarbage holds until the last server calls its result. GOGC overrules it.
func boundGarbage() (undo func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	debug.FreeOSMemory() // what loading left behind, and so that the next figure is fresh
	live := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(live)
	heap.Lock()
	defer heap.Unlock()
	before := debug.SetGCPercent(int(min(100, 1+100*mostGarbage/(1+live[0].Value.Uint64()))))
	if heap.servers++; heap.servers == 1 {
		heap.before = before
	}
	return func() {
		heap.Lock()
		defer heap.Unlock()
		if heap.servers--; heap.servers == 0 {
			debug.SetGCPercent(heap.before)
		}
	}
}
