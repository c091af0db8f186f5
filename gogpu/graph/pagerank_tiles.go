package graph

import (
	"context"
	"sort"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/dispatch"
)

const (
	tileThreads = 1024
	// A smaller tile would leave most of its threads idle.
	smallestTile = 2048
	// More shared memory would leave the L1 cache too small for the reads in flight. The kernels need
	// slots to fit 16 bits, and the edges of both halves 17.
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

// tilesArgument is Tiles of kernels/graph/pagerank_tile.cuh.
type tilesArgument struct {
	tiles, offsets, sources, slots, lowEnds uintptr
	capacity, piece                         int64
}

// tilePlan is the incoming edges, in tiles and in the order of kernels/graph/pagerank_order.cu.
type tilePlan struct {
	tilesArgument
	chances uintptr
	count   int64
}

func (p *tilePlan) argument(to *cuda.Params) {
	to.Bytes(cuda.BytesOf([]tilesArgument{p.tilesArgument}))
}

func (p *tilePlan) config() cuda.Config {
	config := dispatch.Blocks(p.count, tileThreads)
	config.Shared = 4 * int(p.capacity)
	return config
}

// capacityFor is the slots that the tiles need, in two halves if there is no room for them whole.
func capacityFor(tiles []tile, room int64) int64 {
	edges := int64(smallestTile)
	for _, each := range tiles {
		if each.vertices > 0 {
			edges = max(edges, int64(each.edges))
		}
	}
	if edges > room {
		edges = dispatch.CeilDiv(edges, 2)
	}
	return dispatch.RoundUp(edges, 4)
}

type tilesKey struct{ weighted bool }

func (w *walk) tilePlan(ctx context.Context) (tilePlan, error) {
	t, in, key := &w.Target, w.incoming, tilesKey{w.chances != 0}
	return Cached(ctx, w.g, t, key, func(keep Keep) (p tilePlan, err error) {
		offsets, err := offsetsOnHost(ctx, t, in)
		if err != nil {
			return p, err
		}
		room := (min(tileBytes, t.GPU.SharedMemoryPerBlock) - tileStatic) / 4
		size := tileSize(offsets, 2*room, w.sms())
		tiles := cutTiles(offsets, size)
		p.offsets, p.count, p.piece, p.capacity = in.Offsets, int64(len(tiles)), int64(size), capacityFor(tiles, int64(room))
		if p.tiles, err = keepCopy(ctx, t, keep, tiles); err != nil {
			return p, err
		}
		arrays := map[*uintptr]int64{&p.sources: 4 * in.Edges, &p.slots: 2 * in.Edges, &p.lowEnds: 2 * in.Nodes}
		if key.weighted {
			arrays[&p.chances] = 4 * in.Edges
		}
		for array, bytes := range arrays {
			if *array, err = keep(bytes); err != nil {
				return p, err
			}
		}
		params := cuda.NewParams()
		defer params.Release()
		p.argument(params)
		params.Ints(int64(in.Targets), int64(w.chances), int64(p.chances), w.held())
		return p, orderKernel.LaunchWith(t, struct{}{}, p.config(), params)
	})
}
