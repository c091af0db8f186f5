package files

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/tensor"
)

func parsed(t *testing.T, data []byte, o Options) (*contents, error) {
	c := &contents{}
	t.Cleanup(func() { c.release() })
	o.MaxNodes = 1000
	return c, scanLines(t.Context(), bytes.NewReader(data), 1<<20, func(l *lines) error { return c.parse(t.Context(), l, "", o) })
}

// requireSound lets a file be refused. What is accepted must build, and have one name for each vertex.
func requireSound(t *testing.T, data []byte, o Options) {
	c, err := parsed(t, data, o)
	if err != nil {
		return
	}
	g, err := c.build(t.Context(), dispatch.Request{Device: tensor.Host})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	if n := int64(len(c.names.Texts) + len(c.names.Integers)); n != g.Nodes && c.names.First == 0 && o.Nodes < 0 {
		t.Errorf("%d names for %d vertices", n, g.Nodes)
	}
	if negative := slices.ContainsFunc(c.all, func(e edge) bool { return e.weight < 0 }); c.weighted && negative != (g.Negative != "") {
		t.Errorf("negative weights: %v, but the graph says %q", negative, g.Negative)
	}
}

func FuzzEdgeList(f *testing.F) {
	for i, seed := range []string{
		"1 2 0.5\n2 3 1 # c\n", "sep=;\r\nfrom;to;km\r\n\"a;\"\"b\";c;1,5\r\n", ",a,b\n0,x,y\n", "% sym\n18446744073709551615\t1.0e0\n",
		"a b {'weight': 2}\n'c d' -> e {}", "\xff\xfe1\x00|\x002\x00", "title\n# w src dst\n1 2 3", "\x1f\x8b\x08",
		"0,1,2\n1,0,3\n2,3,0.5\n", "from to\n1 a b\n2 b c\n", "Source,Target,Type\n1,2,Undirected\n", "2 9\n" + strings.Repeat("1 2\n", 9),
	} {
		f.Add([]byte(seed), uint16(0))
		f.Add([]byte(seed), uint16(i*97))
	}
	f.Fuzz(func(t *testing.T, data []byte, options uint16) {
		pick := func(of uint16) (choice uint16) {
			choice, options = options%of, options/of
			return choice
		}
		requireSound(t, data, Options{
			Directed: Choice(pick(3)), Weighted: Choice(pick(3)), Header: Choice(pick(3)), Names: pick(2) == 1, Nodes: 10*int64(pick(2)) - 1,
			Comments: []string{"#%", ""}[pick(2)], Decimal: []string{"", ".", ","}[pick(3)],
			Columns: [][]Column{nil, {{Place: 2}, {Place: 0}, {Place: 1}}, {{Name: "a"}, {Name: "b"}}}[pick(3)],
		})
	})
}

func FuzzMatrixMarket(f *testing.F) {
	for _, seed := range []string{
		"coordinate real general\n% c\n3 3 2\n1 2 -.5\n3 3 0\n", "coordinate pattern symmetric\n2 2 1\n2 1\n",
		"array integer skew-symmetric\n3 3\n1\n0\n2\n", "array real symmetric\n2 2\n1\n2\n3\n",
	} {
		f.Add(seed, uint8(0))
	}
	f.Fuzz(func(t *testing.T, rest string, options uint8) {
		requireSound(t, []byte("%%MatrixMarket matrix "+rest), Options{Directed: Choice(options % 3), Weighted: Choice(options / 3 % 3), Nodes: -1})
	})
}

func FuzzQuotedNamesComeBack(f *testing.F) {
	f.Add("a, b", `"# c`, uint8(0))
	f.Fuzz(func(t *testing.T, source, target string, separator uint8) {
		both := source + target
		if source == "" || target == "" || strings.ContainsAny(both, "\x00\r\n") || strings.ToValidUTF8(source+" "+target, "") != source+" "+target {
			t.Skip()
		}
		quote := func(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
		text := fmt.Sprintf("from%[1]cto%[1]cweight\n%[2]s%[1]c%[3]s%[1]c2\n", ",;|\t "[separator%5], quote(source), quote(target))
		c, err := parsed(t, []byte(text), Options{Nodes: -1, Names: true, Header: Yes, Comments: "#%"})
		if err != nil || len(c.all) != 1 {
			t.Fatalf("%q: %d edges, %v", text, len(c.all), err)
		}
		if e := c.all[0]; c.names.Texts[e.src] != source || c.names.Texts[e.dst] != target || e.weight != 2 {
			t.Errorf("%q: got %v among %q", text, e, c.names.Texts)
		}
	})
}
