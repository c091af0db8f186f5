package serve

import (
	"os"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"sync"
	"time"
)

// mostGarbage is how far the heap may outgrow what is live. By default it doubles, so under load a server would seem
// to leak until it held a second catalogue's worth. The catalogue has few pointers, so collecting often costs little.
const mostGarbage = 32 << 20

// The collector has one setting for the whole process, which all of its servers share.
var heap struct {
	sync.Mutex
	servers, before, percent int
}

// garbagePercent is mostGarbage as a share of the heap that the last collection found live.
func garbagePercent() int {
	live := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(live)
	return int(min(100, 1+100*mostGarbage/(1+live[0].Value.Uint64())))
}

// boundGarbage holds until the last server calls its result. GOGC overrules it.
func boundGarbage() (undo func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	debug.FreeOSMemory() // what loading left behind, and so that the next figure is fresh
	heap.Lock()
	defer heap.Unlock()
	heap.percent = garbagePercent()
	before := debug.SetGCPercent(heap.percent)
	if heap.servers++; heap.servers == 1 {
		heap.before = before
	}
	stop := make(chan struct{})
	go loosen(stop)
	return func() {
		close(stop)
		heap.Lock()
		defer heap.Unlock()
		if heap.servers--; heap.servers == 0 {
			debug.SetGCPercent(heap.before)
		}
	}
}

// loosen follows a heap that shrinks, where the old share would be so little that the collector never rested. It does
// not follow one that grows: that is other work in the process, such as a build, which must not be slowed further.
func loosen(stop <-chan struct{}) {
	for ticks := time.Tick(time.Second / 2); ; {
		select {
		case <-stop:
			return
		case <-ticks:
		}
		heap.Lock()
		if percent := garbagePercent(); heap.servers > 0 && percent > heap.percent {
			heap.percent = percent
			debug.SetGCPercent(percent)
		}
		heap.Unlock()
	}
}
