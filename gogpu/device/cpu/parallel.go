package cpu

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"gogpu/gogpu/fault"
)

// Workers is the number of goroutines that share a parallel loop.
func Workers() int { return runtime.GOMAXPROCS(0) }

// For runs tasks 0 to n-1 on at most `workers` goroutines, and stops between tasks when ctx ends.
// Each goroutine has its own worker number, which body may use to pick scratch space.
func For(ctx context.Context, workers int, n int64, body func(worker int, task int64) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	work := func(worker int) (err error) {
		defer fault.Recover(&err)
		for task := next.Add(1) - 1; task < n && err == nil; task = next.Add(1) - 1 {
			if err = ctx.Err(); err == nil {
				err = body(worker, task)
			}
		}
		return err
	}
	if workers = int(min(int64(workers), n)); workers == 1 { // waking another thread takes tens of microseconds
		return cmp.Or(work(0), group.Wait())
	}
	for worker := range workers {
		group.Go(func() error { return work(worker) })
	}
	return group.Wait()
}

// Chunks splits [0, n) into pieces of `size` and runs them on all cores.
func Chunks(ctx context.Context, n, size int64, body func(start, end int64)) error {
	return For(ctx, Workers(), (n+size-1)/size, func(_ int, task int64) error {
		body(task*size, min(n, (task+1)*size))
		return nil
	})
}
