package batch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// Time stands still in a bubble unless something sleeps, so a timer would show.
func TestALoneItemWaitsForNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := Start([]int{64, 64}, 2, func(context.Context, int, int, []int) {})
		defer p.Close()
		start := time.Now()
		if ride, err := p.Do(t.Context(), 1, 0, false); err != nil || ride.Size != 1 || time.Since(start) > 0 {
			t.Error(ride, err, time.Since(start))
		}
	})
}

func TestABatchIsCancelledOnlyWhenNobodyWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lasted []time.Duration
		p := Start([]int{64}, 1, func(ctx context.Context, _, _ int, _ []int) {
			start := time.Now()
			<-ctx.Done()
			lasted = append(lasted, time.Since(start))
		})
		var callers sync.WaitGroup
		for _, seconds := range []time.Duration{1, 3, 10} {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), seconds*time.Second)
				defer cancel()
				if _, err := p.Do(ctx, 0, 0, false); !errors.Is(err, context.DeadlineExceeded) {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		if p.Close(); len(lasted) != 2 || lasted[0] != time.Second || lasted[1] != 9*time.Second {
			t.Error(lasted)
		}
	})
}

func TestEachItemRunsOnceWithItsOwnKind(t *testing.T) {
	const count, groups = 3000, 3
	most := []int{16, 16, 4}
	var runs [count]atomic.Int32
	alone := func(item int) bool { return item%11 == 0 }
	p := Start(most, 2, func(_ context.Context, device, group int, items []int) {
		time.Sleep(100 * time.Microsecond)
		for _, item := range items {
			if runs[item].Add(1); item%groups != group || len(items) > most[device] || alone(item) && len(items) > 1 {
				t.Errorf("group %d ran %v", group, items)
			}
		}
	})
	var callers sync.WaitGroup
	for item := range count {
		callers.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if item%7 == 0 {
				go cancel()
			}
			if item == count/2 {
				p.Retire(1)
			}
			if _, err := p.Do(ctx, item, item%groups, alone(item)); runs[item].Load() > 1 || item%7 > 0 && (err != nil || runs[item].Load() != 1) {
				t.Errorf("%d ran %d times: %v", item, runs[item].Load(), err)
			}
		})
	}
	callers.Wait()
	p.Close()
	if _, err := p.Do(t.Context(), 0, 0, false); !errors.Is(err, ErrNoDevice) || p.Waiting() > 0 {
		t.Error(err, p.Waiting())
	}
}
