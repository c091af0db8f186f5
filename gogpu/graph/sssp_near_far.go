package graph

import (
	"context"
	"slices"

	"gogpu/gogpu/compile"
	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

var nearFarKernel = dispatch.Builtin[bool]{File: "graph/sssp_near_far.cu", Entry: "sssp_near_far", Defines: func(tight bool) []compile.Define {
	var d dispatch.Defines
	if tight {
		d.Number("TIGHT", 1)
	}
	return d
}}

const (
	teamThreads = 1024 // in each block
	hubPiece    = 128  // the kernel's PIECE
	// The kernel returns after about this long, so that the host can see a cancellation, and other work gets a turn.
	pauseMs = 50
	// A random graph of a million vertices takes half as many rounds.
	deepRounds = 96
)

// searchTeam is the kernel's Team.
type searchTeam struct {
	source, nextRound int64
	_                 [30]int64
}

// nearFar fills a row for each source: with distances, or if those are given, with the hops of the shortest paths.
func (f *pathFinder) nearFar(ctx context.Context, c CSR, sources []int32, distances, rows uintptr) error {
	for len(sources) > 0 {
		count := f.teamCount(c, int64(len(sources)))
		if err := f.runTeams(ctx, c, sources[:count], distances, rows); err != nil {
			return err
		}
		step := uintptr(4 * c.Nodes * count)
		if sources, rows = sources[count:], rows+step; distances != 0 {
			distances += step
		}
	}
	return nil
}

// A hub has more than a piece's edges, so its pieces are more than half full on average.
func maxPieces(c CSR) int64 { return 2 * c.Edges / hubPiece }

// teamBytes is the room for two lists of vertices, and two of pieces.
func teamBytes(c CSR) int64 { return 2*4*c.Nodes + 2*8*maxPieces(c) }

// teamCount is the number of searches to run at once. In a deep graph each keeps few blocks busy.
// In a shallow one, each reads distances at random, so all of those must fit in the cache.
func (f *pathFinder) teamCount(c CSR, sources int64) int64 {
	most := min(int64(f.GPU.SMCount), f.GPU.Properties.Memory/32/teamBytes(c))
	if !f.deep {
		most = min(most, int64(f.GPU.L2Cache)/3/(4*c.Nodes))
	}
	return dispatch.CeilDiv(sources, dispatch.CeilDiv(sources, max(most, 1)))
}

// runTeams launches until the search from each source has ended.
func (f *pathFinder) runTeams(ctx context.Context, c CSR, sources []int32, distances, rows uintptr) error {
	teams, count := make([]searchTeam, len(sources)), int64(len(sources))
	for i, source := range sources {
		teams[i].source = int64(source)
	}
	memory := arena{target: f.Target}
	defer memory.release()
	lists, err := memory.take(count * teamBytes(c))
	if err != nil {
		return err
	}
	blocks := min(int64(f.GPU.SMCount)/count, dispatch.CeilDiv(c.Nodes+c.Edges, teamThreads))
	config := cuda.Config{Grid: cuda.Dim{blocks, count, 1}, Block: cuda.Dim{teamThreads, 1, 1}, Cooperative: true}

	state, err := keepCopy(ctx, f.Target, memory.take, teams)
	for err == nil && slices.ContainsFunc(teams, func(t searchTeam) bool { return t.nextRound >= 0 }) {
		err = nearFarKernel.LaunchStructs(f.Target, distances != 0, config, [][]int64{{
			int64(c.Offsets), int64(c.Targets), int64(c.Weights), int64(distances), int64(rows),
			int64(lists), int64(lists) + count*2*4*c.Nodes, int64(state), c.Nodes, maxPieces(c), pauseMs * int64(f.GPU.ClockKhz),
		}})
		if err == nil {
			err = dispatch.Fetch(ctx, f.Target, teams, state)
		}
	}
	f.deep = f.deep || slices.ContainsFunc(teams, func(t searchTeam) bool { return -t.nextRound > deepRounds })
	return err
}
