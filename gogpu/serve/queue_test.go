package serve

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestALoneRequestRunsAlone(t *testing.T) {
	r := newRig(t, 1, nil)
	for _, word := range []string{"one", "two"} {
		r.expect(r.post(text(word)), 200, word)
	}
	if got := fmt.Sprint(r.ran()); got != "[[one] [two]]" {
		t.Error(got)
	}
}

func TestRequestsThatWaitShareBatchesInOrder(t *testing.T) {
	r := newRig(t, 1, func(o *Options, _ *backend) { o.Batch = 3 })
	r.occupy()
	words := []string{"a", "b", "c", "d", "e"}
	var waiting []chan reply
	for _, word := range words {
		waiting = append(waiting, r.enqueue(text(word))...)
	}
	r.expectMetrics(map[string]float64{"gogpu_queue_waiting": 5, "gogpu_queue_requests": 7, "gogpu_queue_limit": 64})
	r.release()
	for i, got := range waiting {
		r.expect(<-got, 200, `"text":"`+words[i])
	}
	if got := fmt.Sprint(slices.SortedFunc(slices.Values(r.ran()[lanes:]), slices.Compare)); got != "[[a b c] [d e]]" {
		t.Error(got)
	}
}

func TestEveryDeviceTakesBatches(t *testing.T) {
	r := newRig(t, 3, nil)
	r.occupy()
	r.expectMetrics(map[string]float64{"gogpu_batch_size cuda:0": lanes, "gogpu_batch_size cuda:1": lanes, "gogpu_batch_size cuda:2": lanes})
}

func TestAFullQueueAnswers429AndRecovers(t *testing.T) {
	r := newRig(t, 1, func(o *Options, _ *backend) { o.Queue = lanes + 2 })
	accepted := append(r.occupy(), r.enqueue(text("a"), text("b"))...)
	refused := r.post(text("c"))
	if r.expect(refused, 429, "queue is full"); refused.header.Get("Retry-After") != "1" {
		t.Error(refused.header)
	}
	r.expect(r.get("/healthz"), 200, "ok")
	r.release()
	for _, got := range accepted {
		r.expect(<-got, 200, "results")
	}
	r.expect(r.post(text("c")), 200, `"c"`)
}

func TestExpiredAndAbandonedRequestsCostNoWork(t *testing.T) {
	r := newRig(t, 1, nil)
	r.occupy()
	r.expect(r.post(`{"text": "late", "timeout_ms": 20}`), 504, "deadline of 20ms")
	ctx, leave := context.WithCancel(t.Context())
	go r.send(ctx, "POST", "/recommend", strings.NewReader(text("left")))
	r.until("it waits", func() bool { return r.pool.Waiting() == 1 })
	leave()
	r.until("it is counted", func() bool { return r.scrape()["gogpu_requests_total 499 recommend"] == 1 })
	r.expectMetrics(map[string]float64{"gogpu_queue_waiting": 0, "gogpu_queue_requests": lanes})
	r.release()
	r.expect(r.post(text("next")), 200, "next")
	if got := fmt.Sprint(r.ran()[lanes:]); got != "[[next]]" {
		t.Error(got)
	}
}

func TestARequestCannotRaiseTheServersDeadline(t *testing.T) {
	r := newRig(t, 1, func(o *Options, _ *backend) { o.Timeout = 30 * time.Millisecond })
	r.expect(r.post(`{"text": "hold", "timeout_ms": 1e300}`), 504, "30ms")
}

func TestOneRequestNeverFailsItsBatchMates(t *testing.T) {
	for culprit, status := range map[string]int{"panic in batch": 500, "spoil the batch": 400, "panic in rank": 500, "panic in writing": 500} {
		t.Run(culprit, func(t *testing.T) {
			r := newRig(t, 1, nil)
			held := r.occupy()
			waiting := r.enqueue(text("a"), text(culprit), text("b"))
			r.release()
			for _, got := range held {
				<-got
			}
			r.expect(<-waiting[0], 200, `"a"`)
			r.expect(<-waiting[1], status, "")
			r.expect(<-waiting[2], 200, `"b"`)
			r.expect(r.post(text("panic in prepare")), 500, "internal error")
			r.expect(r.get("/healthz"), 200, `"ok"`)
			r.expectMetrics(map[string]float64{"gogpu_queue_requests": 0})
		})
	}
}

func TestASlowRequestHoldsNoLane(t *testing.T) {
	r := newRig(t, 1, nil)
	for i := range 2 * lanes {
		r.later(text("slow"))
		r.until("it is retrieved", func() bool { return len(r.ran()) > i })
	}
	r.expect(r.post(text("quick")), 200, "quick")
}

func TestADeadDeviceLeavesThePool(t *testing.T) {
	r := newRig(t, 2, nil)
	r.dead[0].Store(true)
	var clients sync.WaitGroup
	for range 20 {
		clients.Go(func() { r.expect(r.post(text("a")), 200, `"a"`) })
	}
	clients.Wait()
	r.expect(r.get("/healthz"), 200, `{"status":"degraded","devices":[{"device":"cuda:0","status":"failed","error":"the GPU fell off the bus"},{"device":"cuda:1","status":"ok"}]}`)
	r.expectMetrics(map[string]float64{"gogpu_device_up cuda:0": 0, "gogpu_device_up cuda:1": 1})
	r.dead[1].Store(true)
	r.expect(r.post(text("a")), 503, "no device is working")
	r.expect(r.get("/healthz"), 503, `"down"`)
}

func TestAnIdleDeviceThatDiesShowsInHealth(t *testing.T) {
	r := newRig(t, 1, nil)
	r.dead[0].Store(true)
	r.expect(r.get("/healthz"), 503, "fell off")
}

func TestAStuckDeviceShowsInHealthUntilItMoves(t *testing.T) {
	r := newRig(t, 1, nil)
	held := r.later(text("hold"))
	r.until("it runs", func() bool { return len(r.ran()) == 1 })
	if health := r.healthOf(0, time.Hour); health.Status != "ok" {
		t.Error(health)
	}
	if health := r.healthOf(0, 0); health.Status != "stuck" {
		t.Error(health)
	}
	r.release()
	<-held
	r.until("it is well", func() bool { return r.healthOf(0, 0).Status == "ok" })
}

func TestCloseFinishesWhatWasAccepted(t *testing.T) {
	freed := make(chan struct{})
	r := newRig(t, 1, func(_ *Options, b *backend) { b.releases = append(b.releases, func() { close(freed) }) })
	accepted := append(r.occupy(), r.enqueue(text("a"), text("b"))...)
	r.Close()
	r.until("the port is free", func() bool {
		listener, err := net.Listen("tcp", r.Address())
		return err == nil && listener.Close() == nil
	})
	select {
	case <-freed:
		t.Fatal("the catalogue was freed while it was in use")
	default:
	}
	r.release()
	for _, got := range accepted {
		r.expect(<-got, 200, "results")
	}
	<-freed
}
