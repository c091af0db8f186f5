package pybind

import (
	"context"

	"gogpu/gogpu/serve/load"
)

// LoadRun sends requests to a server on loopback: see load.Plan.
func LoadRun(bodies []string, address, token string, connections, requests int64, rate float64, results int64) (Handle, Pending) {
	plan := load.Plan{Bodies: bodies, Token: token, Requests: int(requests), Rate: rate, Results: int(results)}
	return later(func(ctx context.Context) (load.Result, error) {
		client, err := load.Connect(ctx, address, int(connections))
		if err != nil {
			return load.Result{}, err
		}
		defer client.Close()
		return client.Run(ctx, plan)
	})
}

// LoadResult returns LoadRun's result.
func LoadResult(h Handle) (load.Result, error) { return resultOf[load.Result](h) }
