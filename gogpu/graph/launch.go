package graph

import (
	"context"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

func plainKernel(name string) *dispatch.Builtin[struct{}] {
	return &dispatch.Builtin[struct{}]{File: "graph/" + name + ".cu", Entry: name}
}

// keepCopy copies values to memory from keep, on the target.
func keepCopy[T any](ctx context.Context, t *dispatch.Target, keep Keep, values []T) (uintptr, error) {
	bytes := cuda.BytesOf(values)
	if len(bytes) == 0 {
		return 0, nil
	}
	ptr, err := keep(int64(len(bytes)))
	if err != nil {
		return 0, err
	}
	return ptr, dispatch.Send(ctx, t, ptr, bytes)
}
