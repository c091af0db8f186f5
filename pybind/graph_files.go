package pybind

import (
	"context"

	"gogpu/gogpu/graph/files"
	"gogpu/gogpu/tensor"
)

// ReadGraph builds the graph in a file. The choices are those for directed, weighted and header, and the words are the
// separator, the decimal mark, the comments' marks and the rule for duplicates. Columns have either titles or places.
func ReadGraph(hexPath string, choices []int64, words, titles []string, places []int64, names bool, nodes, maxNodes, maxBytes int64,
	placement []int64,
) (Handle, Pending) {
	o := files.Options{
		Directed: files.Choice(choices[0]), Weighted: files.Choice(choices[1]), Header: files.Choice(choices[2]),
		Separator: words[0], Decimal: words[1], Comments: words[2], Duplicates: words[3],
		Names: names, Nodes: nodes, MaxNodes: maxNodes, MaxBytes: maxBytes,
	}
	for _, title := range titles {
		o.Columns = append(o.Columns, files.Column{Name: title})
	}
	for _, place := range places {
		o.Columns = append(o.Columns, files.Column{Place: int(place)})
	}
	path, r := unhex(hexPath), request(placement)
	h, slot := keepGraph()
	return h, job(func(ctx context.Context) error {
		g, names, err := files.Read(ctx, path, o, r)
		slot.names = names
		return slot.fill(g, err)
	})
}

// GraphNames are a file's Texts, or a count of Integers, or else the numbers from First on.
type GraphNames struct {
	Texts           []string
	Integers, First int64
	Unsigned        bool
}

// TakeGraphNames returns the names that ReadGraph found, once. Integers go to a dense host array with 8 bytes for each vertex.
func TakeGraphNames(h Handle, integers *Value) (GraphNames, error) {
	slot, err := lookUp[*graphSlot](h)
	if err != nil {
		return GraphNames{}, err
	}
	names := slot.names
	slot.names = files.Names{}
	count := copy(tensor.Slice[int64](uintptr(integers.Ptr), integers.Shape[0]), names.Integers)
	return GraphNames{names.Texts, int64(count), names.First, names.Unsigned}, nil
}
