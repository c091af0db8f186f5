package images

import (
	"context"
	"time"

	"gogpu/gogpu/device/cpu"
)

// What one call of Next may return. The caller holds it all at once, outside the budget.
const maxDelivered, maxDeliveredBytes = 64, 48 << 20

// Next returns the next items in input order, or none if the first is not ready in time. When the job itself
// has failed, the error comes after the items that precede the first unfinished one.
func (j *Job) Next(patience time.Duration) (items []Item, done bool, err error) {
	d := &j.delivery
	d.Lock()
	defer d.Unlock()
	if d.closed {
		return nil, true, errClosed
	}
	if d.left > 0 {
		j.meter.add(trackKey{ofStage, stageCaller, "cpu"}, 1, span{d.left, j.meter.now()}, 1, 0)
		d.left = 0
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	var ready []*task
	for bytes := int64(0); d.count < len(j.sources) && len(ready) < maxDelivered && bytes < maxDeliveredBytes; d.count++ {
		if !j.headIsDone() && (len(ready) > 0 || !j.awaitHead(timeout.C)) {
			break
		}
		ready, bytes, d.head = append(ready, d.head), bytes+d.head.pixelShare.bytes, nil
	}
	// Copies, if the caller keeps too much, are worth sharing among the cores.
	items = make([]Item, len(ready))
	_ = cpu.For(context.Background(), cpu.Workers(), int64(len(ready)), func(_ int, i int64) error {
		t := ready[i]
		t.Pixels, t.Encoded = t.Pixels.handOver(), t.Encoded.handOver()
		t.pixelShare.release()
		items[i] = t.Item
		return nil
	})
	switch {
	case d.count == len(j.sources):
		j.stopClock()
		done = true
	case len(items) > 0:
		d.left = j.meter.now()
	case isClosed(j.stopped) && !j.headIsDone():
		j.stopClock()
		return nil, true, context.Cause(j.ctx)
	}
	return items, done, nil
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (j *Job) headIsDone() bool {
	d := &j.delivery
	if d.head == nil && len(j.undelivered) > 0 {
		d.head = <-j.undelivered
	}
	return d.head != nil && isClosed(d.head.done)
}

func (j *Job) awaitHead(timeout <-chan time.Time) bool {
	for d := &j.delivery; !j.headIsDone(); {
		next, done := j.undelivered, chan struct{}(nil)
		if d.head != nil {
			next, done = nil, d.head.done
		}
		select {
		case d.head = <-next:
		case <-done:
		case <-j.stopped:
			return j.headIsDone()
		case <-timeout:
			return false
		}
	}
	return true
}
