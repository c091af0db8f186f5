package dispatch

import (
	"cmp"
	"slices"
	"sync"

	"gogpu/gogpu/device"
	"gogpu/gogpu/device/cuda"
)

// Spread queues independent tasks on up to `streams` streams, the costliest first, and each on the stream with the
// least work. They follow earlier work on the target's stream, and later work there follows them all.
func (t *Target) Spread(costs []float64, streams int, queue func(task int, stream device.Stream) error) (err error) {
	lanes := []device.Stream{t.Stream}
	if t.GPU != nil {
		sides, err := t.sideStreams(min(streams, len(costs)) - 1)
		if err != nil {
			return err
		}
		lanes = append(lanes, sides...)
	}
	for _, side := range lanes[1:] {
		if err := device.Order(t.GPU, t.Stream, side); err != nil {
			return err
		}
		// A capture cannot end while a side stream is still apart, so they rejoin even after a failure.
		defer func() { err = cmp.Or(err, device.Order(t.GPU, side, t.Stream)) }()
	}
	order, loads := make([]int, len(costs)), make([]float64, len(lanes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(costs[j], costs[i]) })
	for _, task := range order {
		lane := slices.Index(loads, slices.Min(loads))
		loads[lane] += costs[task]
		if err := queue(task, lanes[lane]); err != nil {
			return err
		}
	}
	return nil
}

type sideOwner struct {
	gpu    *cuda.Device
	stream device.Stream
}

// Each stream keeps its own side streams. Shared ones would tie unrelated work together, and would draw it into a
// CUDA graph, which holds a stream from the moment that it joins until the capture ends.
var sides = struct {
	sync.Mutex
	of map[sideOwner][]device.Stream
}{of: map[sideOwner][]device.Stream{}}

func (t *Target) sideStreams(count int) ([]device.Stream, error) {
	sides.Lock()
	defer sides.Unlock()
	owner := sideOwner{t.GPU, t.Stream}
	for len(sides.of[owner]) < count {
		side, err := t.GPU.NewStream()
		if err != nil {
			return nil, err
		}
		sides.of[owner] = append(sides.of[owner], side)
	}
	return sides.of[owner][:count], nil
}
