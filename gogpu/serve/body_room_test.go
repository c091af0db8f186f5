package serve

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

const largeBody = 4 * smallBody

// crampedRig has room for two large bodies.
func crampedRig(t *testing.T, patience time.Duration) *rig {
	return newRig(t, 1, func(o *Options, _ *backend) {
		o.MaxBody, o.room, o.patience = largeBody, 2*(largeBody-smallBody), patience
	})
}

func padded(word string, size int) string { return fmt.Sprintf("%-*s", size, text(word)) }

// begin announces a large body, and sends some of it.
func (r *rig) begin(sent int) *bufio.Reader {
	const head = "POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
	return r.dial(fmt.Sprintf(head, largeBody, strings.Repeat(" ", sent)))
}

func (r *rig) untilRoomUsed(bytes int64) {
	r.t.Helper()
	r.until(fmt.Sprint(bytes, " bytes are held"), func() bool { return r.room.used.Load() == bytes })
}

func TestLargeRequestsHoldRoomUntilTheyAreAnswered(t *testing.T) {
	r := crampedRig(t, 0)
	r.occupy()
	waiting := r.enqueue(padded("a", largeBody), padded("b", largeBody))
	refused := r.post(padded("c", smallBody+1))
	if r.expect(refused, 429, "large requests fill the 96"); refused.header.Get("Retry-After") != "1" {
		t.Error(refused.header)
	}
	waiting = append(waiting, r.enqueue(padded("small", smallBody))...)
	r.release()
	for _, got := range waiting {
		r.expect(<-got, 200, "results")
	}
	r.untilRoomUsed(0)
	r.expect(r.post(padded("c", largeBody)), 200, `"c"`)
}

func TestSlowClientsHoldRoomForWhatTheySent(t *testing.T) {
	r := crampedRig(t, time.Minute)
	for range 5 {
		r.begin(smallBody + 1)
	}
	r.untilRoomUsed(5)
	r.expect(r.post(padded("a", largeBody)), 200, `"a"`)
	r.untilRoomUsed(5)
	r.begin(largeBody - 1)
	r.untilRoomUsed(4 + largeBody - smallBody)
	r.expect(r.post(padded("b", largeBody)), 429, "large requests")
	r.expect(r.post(padded("b", largeBody), "Expect", "100-continue"), 429, "large requests")
	r.expect(r.post(text("small")), 200, "small")
}

func TestFailedRequestsGiveTheirRoomBack(t *testing.T) {
	r := crampedRig(t, time.Second)
	if response, err := http.ReadResponse(r.begin(largeBody-1), nil); err != nil || response.StatusCode != 408 {
		t.Error(response, err)
	}
	r.expect(r.post(strings.Repeat("[", largeBody)), 400, "")
	r.expect(r.post(padded("panic in writing", largeBody)), 500, "")
	unannounced := bufio.NewReader(strings.NewReader(padded("a", 2*largeBody)))
	r.expect(r.send(t.Context(), "POST", "/recommend", unannounced), 413, "at most")
	r.untilRoomUsed(0)
}
