package pybind

import (
	"context"
	"encoding/json"
	"time"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/serve"
	"gogpu/gogpu/serve/ab"
)

// ServeFolder starts a server. access is the host and the token. test is the path of an A/B test in hexadecimal and
// its JSON, either or both empty. limits are the port, the queue, the batch and the body.
func ServeFolder(hexFolder string, devices []int64, access []string, anonymous bool, test []string, limits []int64, timeout float64) (Handle, Pending, error) {
	return startServer(serve.Source{Folder: unhex(hexFolder), Devices: deviceList(devices)}, access, anonymous, test, limits, timeout)
}

// ServeLive is ServeFolder for a recommender that is open.
func ServeLive(recommender Handle, devices []int64, access []string, anonymous bool, test []string, limits []int64, timeout float64) (Handle, Pending, error) {
	r, err := recommenderOf(recommender)
	if err != nil {
		return 0, 0, err
	}
	return startServer(serve.Source{Live: r, Devices: deviceList(devices)}, access, anonymous, test, limits, timeout)
}

func startServer(source serve.Source, access []string, anonymous bool, test []string, limits []int64, timeout float64) (h Handle, p Pending, err error) {
	o := serve.Options{
		Host: access[0], Token: access[1], Anonymous: anonymous, Port: int(limits[0]), Queue: int(limits[1]), Batch: int(limits[2]),
		MaxBody: limits[3], Timeout: time.Duration(max(-1e9, min(timeout, 1e9)) * float64(time.Second)),
	}
	if path := unhex(test[0]); path != "" {
		if o.Test, err = ab.Read(path); err != nil {
			return 0, 0, fault.Value.Errorf("serve: the A/B test %q: %w", path, err)
		}
	} else if test[1] != "" {
		if o.Test, err = ab.Parse([]byte(test[1])); err != nil {
			return 0, 0, fault.Value.Errorf("serve: the A/B test: %w", err)
		}
	}
	h, p = keepOpen(func(ctx context.Context) (*serve.Server, error) {
		s, err := serve.Start(ctx, source, o)
		if err != nil {
			err = fault.KindOf(err).Errorf("serve: %w", err)
		}
		return s, err
	})
	return h, p, nil
}

// ServerAddress is a server's host and port.
func ServerAddress(h Handle) (string, error) {
	s, err := openOf[*serve.Server](h)
	if err != nil {
		return "", err
	}
	return s.Address(), nil
}

// ServerWait waits until a server has stopped, and with `stop` makes it stop.
func ServerWait(h Handle, stop bool) (Pending, error) {
	s, err := openOf[*serve.Server](h)
	if err != nil {
		return 0, err
	}
	if stop {
		s.Close()
	}
	return job(s.Wait), nil
}

// ServerReport is the JSON of an ab.Report.
func ServerReport(h Handle) (string, error) {
	s, err := openOf[*serve.Server](h)
	if err != nil {
		return "", err
	}
	report := s.Report()
	if report == nil {
		return "", fault.Value.Errorf("this server runs no A/B test: start it with ab=")
	}
	data, err := json.Marshal(report)
	return string(data), err
}

// ServeBodies answers requests that TorchServe has batched. They are in hexadecimal, since they need not be UTF-8.
func ServeBodies(recommender Handle, hexBodies []string) (Handle, Pending, error) {
	r, err := recommenderOf(recommender)
	if err != nil {
		return 0, 0, err
	}
	bodies := make([]string, len(hexBodies))
	for i, body := range hexBodies {
		bodies[i] = unhex(body)
	}
	h, pending := later(func(ctx context.Context) ([]serve.Reply, error) { return serve.Bodies(ctx, r, bodies), nil })
	return h, pending, nil
}

// ServedBodies returns ServeBodies's result.
func ServedBodies(h Handle) ([]serve.Reply, error) { return resultOf[[]serve.Reply](h) }
