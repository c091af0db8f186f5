package graph

import (
	"context"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

func plainKernel(name string) *dispatch.Builtin[struct{}] {
	return &dispatch.Builtin[struct{}]{File: "graph/" + name + ".cu", Entry: name, Defines: func(struct{}) []compile.Define { return nil }}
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
	if t.GPU == nil {
		copy(tensor.Slice[byte](ptr, int64(len(bytes))), bytes)
		return ptr, nil
	}
	return ptr, t.GPU.Upload(ctx, ptr, bytes, t.Stream)
}

func launchWith[K comparable](t *dispatch.Target, b *dispatch.Builtin[K], key K, config cuda.Config, p *cuda.Params) error {
	f, err := b.On(t.GPU, key)
	if err != nil {
		return err
	}
	return t.Launch(f, config, p)
}

func lineOfBlocks(blocks int64, threads int) cuda.Config {
	return cuda.Config{Grid: cuda.Dim{blocks, 1, 1}, Block: cuda.Dim{int64(threads), 1, 1}}
}
