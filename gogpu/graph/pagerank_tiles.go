package graph

import (
	"context"
	"sort"

	"gogpu/gogpu/dispatch"
)

const (
	tileThreads = 1024
	// A smaller tile would leave most of its threads idle.
	smallestTile = 2048
	// More shared memory would leave the L1 cache too small for the reads in flight.
	tileBytes = 195 << 10
	// tileStatic is room for the kernels' own shared variables.
	tileStatic = 1 << 10
)

var orderKernel = plainKernel("pagerank_order")

// tile is Tile of kernels/graph/pagerank_tile.cuh.
type tile struct{ vertex, vertices, edge, edges int32 }

// cutTiles groups neighbouring vertices, and cuts hubs, so that no tile's edges and vertices come to more than size.
func cutTiles(offsets []int32, size int32) (tiles []tile) {
	for v, n := 0, len(offsets)-1; v < n; {
		count := sort.Search(min(n-v, int(size)), func(i int) bool { return offsets[v+i+1]-offsets[v]+int32(i) >= size })
		if count > 0 {
			tiles = append(tiles, tile{int32(v), int32(count), offsets[v], offsets[v+count] - offsets[v]})
			v += count
			continue
		}
		for edge := offsets[v]; edge < offsets[v+1]; edge += size {
			tiles = append(tiles, tile{int32(v), 0, edge, min(size, offsets[v+1]-edge)})
		}
		v++
	}
	return tiles
}

// tileSize finds the fewest rounds in which the SMs can take all the tiles, and then evens the tiles out.
func tileSize(offsets []int32, largest, sms int) int32 {
	most := dispatch.RoundUp(len(cutTiles(offsets, int32(largest))), sms)
	return int32(smallestTile + sort.Search(largest-smallestTile, func(extra int) bool {
		return len(cutTiles(offsets, int32(smallestTile+extra))) <= most
	}))
}

// tilePlan is the incoming edges, in tiles and in the order of kernels/graph/pagerank_order.cu.
type tilePlan struct {
	tiles, sources, slots, chances uintptr
	count, size                    int64
	shared                         int
}

type tilesKey struct{ weighted bool }

func (w *walk) tilePlan(ctx context.Context) (tilePlan, error) {
	t, in := &w.Target, w.incoming
	key := tilesKey{w.chances != 0}
	return Cached(ctx, w.g, t, key, func(keep Keep) (p tilePlan, err error) {
		offsets, err := offsetsOnHost(ctx, t, in)
		if err != nil {
			return p, err
		}
		const bytesOf32 = 33 * 4 // edges, with their padding
		size := tileSize(offsets, (min(tileBytes, t.GPU.SharedMemoryPerBlock)-tileStatic)/bytesOf32*32, t.GPU.SMCount)
		tiles, edges := cutTiles(offsets, size), int32(smallestTile)
		for _, each := range tiles {
			if each.vertices > 0 {
				edges = max(edges, each.edges)
			}
		}
		p.count, p.size, p.shared = int64(len(tiles)), int64(size), dispatch.CeilDiv(int(edges), 32)*bytesOf32
		if p.tiles, err = keepCopy(ctx, t, keep, tiles); err != nil {
			return p, err
		}
		if p.sources, err = keep(4 * in.Edges); err != nil {
			return p, err
		}
		if p.slots, err = keep(2 * in.Edges); err != nil {
			return p, err
		}
		if key.weighted {
			if p.chances, err = keep(4 * in.Edges); err != nil {
				return p, err
			}
		}
		config := lineOfBlocks(p.count, tileThreads)
		config.Shared = p.shared
		return p, orderKernel.Launch(t, struct{}{}, config, int64(p.tiles), int64(in.Targets), int64(w.chances),
			int64(p.sources), int64(p.chances), int64(p.slots), in.Nodes, int64(p.shared/4/tileThreads))
	})
}
