package cuda

// #include "driver.h"
import "C"

import (
	"context"
	"sync"
	"unsafe"

	"gorgonia.org/cu"

	"gogpu/gogpu/device"
	"gogpu/gogpu/fault"
)

// CanReach reports whether the driver lets this GPU use another's memory. It opens no context.
func (d *Device) CanReach(peer *Device) bool {
	own, err := cu.GetDevice(d.Index())
	if err != nil {
		return false
	}
	other, err := cu.GetDevice(peer.Index())
	if err != nil {
		return false
	}
	can, err := own.CanAccessPeer(other)
	return err == nil && can != 0
}

// reached remembers, for each pair of GPUs, whether the first has been given the second's memory.
var reached sync.Map

// Reach maps another GPU's memory, and reports whether it could. Without that, the driver's peer copies go through the host.
func (d *Device) Reach(peer *Device) (bool, error) {
	if known, ok := reached.Load([2]*Device{d, peer}); ok {
		return known == true, nil
	}
	ok := d.CanReach(peer)
	if ok {
		context, err := peer.context()
		if err != nil {
			return false, err
		}
		err = d.do("enabling peer access", func() error {
			// torch may have enabled it already. A GPU also has a limit on its peers.
			code := C.gg_reach(C.uintptr_t(context))
			ok = code == C.CUDA_SUCCESS || code == C.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
			return nil
		})
		if err != nil {
			return false, err
		}
	}
	reached.Store([2]*Device{d, peer}, ok)
	return ok, nil
}

// Follow makes later work on s wait for an event of any GPU. The event's own Block would take the legacy stream for its GPU's.
func (d *Device) Follow(s device.Stream, e device.Event) error {
	ours, _ := e.(*event)
	if ours == nil {
		return fault.Value.Errorf("the event is not a GPU's")
	}
	return d.do("ordering streams", func() error { return streamOf(s).Wait(ours.handle, 0) })
}

func contextOf(handle uintptr) cu.CUContext { return *(*cu.CUContext)(unsafe.Pointer(&handle)) }

// CopyFromPeer queues a copy from another GPU's memory on s. The caller orders s after the source's writers.
func (d *Device) CopyFromPeer(dst uintptr, from *Device, src uintptr, bytes int64, s device.Stream) error {
	own, err := d.context()
	if err != nil {
		return err
	}
	other, err := from.context()
	if err != nil {
		return err
	}
	return d.do("copying between GPUs", func() error {
		return cu.MemcpyPeerAsync(cu.DevicePtr(dst), contextOf(own), cu.DevicePtr(src), contextOf(other), bytes, streamOf(s))
	})
}

// RelayBytes is the most that Relay takes.
const RelayBytes = chunkBytes

// Relay queues a copy from another GPU through pinned memory: down on that GPU's stream `out`, and up on s.
// The host waits only if every slot is in flight.
func (d *Device) Relay(ctx context.Context, dst uintptr, from *Device, src uintptr, bytes int64, out, s device.Stream) error {
	through, err := d.takeSlot(ctx)
	if err != nil {
		return err
	}
	defer d.putSlot(through)
	if err := from.Copy(through.buffer.Ptr(), src, bytes, out); err != nil {
		return err
	}
	landed, err := device.Mark(from, out, false)
	if err != nil {
		return err
	}
	defer landed.Release()
	if err := d.Follow(s, landed); err != nil {
		return err
	}
	return d.copySlot(dst, through.buffer.Ptr(), bytes, through, s)
}
