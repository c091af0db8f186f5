// Package stages holds what a recommender knows beyond similarity: a graph of each item's nearest neighbours, and its
// categories as points of hyperbolic space.
//
// Both are built on a device, and then kept on the host. A request reads only the parts near its own items, so its cost
// does not grow with the catalogue, and it waits for no GPU. Items are rows, from 0. A Graph or a Hierarchy never
// changes, and a Walk or a Profile is one goroutine's.
package stages

import (
	"context"
	"runtime"
	"unsafe"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

const op = "recommend.build"

// Seed is an item that a request starts from. A request's weights sum to 1.
type Seed struct {
	Row    int32
	Weight float32
}

// MaxSeeds is the most that a request should have. With more, each would have too little weight to spread.
const MaxSeeds = 64

// session lends slices to ops on one device, until it ends.
type session struct {
	ctx     context.Context
	request dispatch.Request
	pinner  runtime.Pinner
}

func begin(ctx context.Context, device int) *session {
	return &session{ctx: ctx, request: dispatch.Request{Device: device, StreamDevice: dispatch.Auto}}
}

func (s *session) end() { s.pinner.Unpin() }

// run takes the results of a plan.
func (s *session) run(call *dispatch.Call, err error) error {
	if err != nil {
		return err
	}
	return call.Run(s.ctx)
}

// lend describes a slice as a dense array. Without a shape, it is a vector.
func lend[T any](s *session, values []T, dtype tensor.DType, shape ...int64) *dispatch.Operand {
	if shape == nil {
		shape = []int64{int64(len(values))}
	}
	first := unsafe.SliceData(values)
	if len(values) > 0 {
		s.pinner.Pin(first)
	}
	return array(tensor.Dense(uintptr(unsafe.Pointer(first)), tensor.Host, dtype, shape...))
}

// array makes a fresh operand, since an op marks and restages those that it is given.
func array(t tensor.Tensor) *dispatch.Operand {
	return &dispatch.Operand{Tensor: t.Clone(), Name: "vectors"}
}
