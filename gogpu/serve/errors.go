package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend"
	"gogpu/gogpu/serve/batch"
)

// statusClientLeft is nginx's code. Only metrics and logs see it.
const statusClientLeft = 499

// refusal is an error that names its own status.
type refusal struct {
	status int
	error
}

func refusef(status int, format string, args ...any) error {
	return refusal{status, fmt.Errorf(format, args...)}
}

func statusOf(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	switch kind := fault.KindOf(err); {
	case errors.Is(err, context.DeadlineExceeded):
		return http.StatusGatewayTimeout
	case errors.Is(err, context.Canceled):
		return statusClientLeft
	case errors.Is(err, recommend.ErrUnknown):
		return http.StatusNotFound
	case kind == fault.Value || kind == fault.Type:
		return http.StatusBadRequest
	case kind == fault.OutOfMemory || errors.Is(err, batch.ErrNoDevice):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func errorJSON(err error) []byte {
	body, _ := json.Marshal(map[string]string{"error": err.Error()}) // a string always encodes
	return append(body, '\n')
}

func refuse(w http.ResponseWriter, err error) {
	status := statusOf(err)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	send(w, status, jsonType, errorJSON(err))
}
