package filter

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"
)

func same(f Filter, rows int64, values ...float64) bool {
	return slices.Equal(f.Shape, []int64{rows, int64(len(values)) / rows}) && floats.EqualApprox(f.Values, values, 1e-12)
}

func utf16Of(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestOneMatrixTypedInManyWays(t *testing.T) {
	const plain = "1 -0.5 2\r\n0.25 0 -3\r\n"
	for _, text := range []string{
		plain, "\ufeff" + plain, "```\n" + plain + "```", "1 -0.5 2\r0.25 0 -3", "\n\n  1\t-0.5\t2 \n\n 0.25\t0\t-3\n\n",
		utf16Of(binary.LittleEndian, "\ufeff"+plain), utf16Of(binary.BigEndian, "\ufeff"+plain), utf16Of(binary.LittleEndian, plain),
		"1\xa0\x960.5 2\n0.25 0 -3", "1\u00a0−0.5 2\n0.25 0 –3", "１，-0.5，2；0.25，0，-3",
		"1,-0.5,2\n0.25,0,-3", "1, -0.5, 2,\n0.25, 0, -3,\n,,,", `"1","-0.5","2"` + "\n" + `"0.25","0","-3"`,
		"1 -0.5 2; 0.25 0 -3", "1,-0.5,2;0.25,0,-3;", "1,-0.5,2;\n0.25,0,-3;", "1;-0.5;2\n0.25;0;-3", "1; -0.5; 2;\n0.25; 0; -3;",
		"sep=;\n1;-0,5;2\n0,25;0;-3", "1\t-0,5\t2\n0,25\t0\t-3", "1 -0,5 2; 0,25 0 -3", `1,"-0,5",2` + "\n" + `"0,25",0,-3`,
		"[[1, -0.5, 2], [0.25, 0, -3]]", "[[ 1.   -0.5\n   2.  ]\n [ 0.25  0.   -3.  ]]", "[1 -0.5 2; 0.25 0 -3]",
		"[1 -0.5 2]\n[0.25 0 -3]", "((1, -.5, +2), (2.5e-1, 0, -3))", "| 1 -0.5 2 |\n| 0.25 0 -3 |",
		"float k[2][3] = {{1.f, -0.5f, 2.f}, {0.25f, 0, -3}};", "K = [1 -0.5 2 % top\n0.25 0 -3];",
		"kernel = np.array([[1, -0.5, 2],\n [0.25, 0, -3]], dtype=np.float32)", "np.array([[1,-0.5,2],[0.25,0,-3]], np.float32)",
		"tensor([[[[1, -0.5, 2], [0.25, 0, -3]]]], device='cuda:0', requires_grad=True)",
		"# a title, 2 × 3\n1 -1/2 2 // top\n1/4 0 -3", "[[1, -1 / 2, 2], [1 / 4, 0, -3]]", "2 3\n1 -0.5 2\n0.25 0 -3",
		"[4 -2 8; 1 0 -12] / 4", "1/4 * [[4, -2, 8], [1, 0, -12]]", "(1/4) × [4 -2 8; 1 0 -12]", "np.array([[4,-2,8],[1,0,-12]]) * 0.25",
	} {
		if f, err := Parse([]byte(text)); err != nil || !same(f, 2, 1, -0.5, 2, 0.25, 0, -3) {
			t.Errorf("%q gave %v, %v", text, f, err)
		}
	}
}

func TestRowsAndColumns(t *testing.T) {
	for text, rows := range map[string]int64{
		"1 2 3 4": 1, "1,2,3,4": 1, "[1, 2, 3, 4]": 1, "1;2;3;4": 4, "1\n2\n3\n4": 4, "[[1],[2],[3],[4]]": 4,
		"1,2;3,4": 2, "1,2\n3,4": 2, "1;2\n3;4": 2, "1, 2\n3, 4": 2, "[1,2] [3,4]": 2, "1,2;\n3,4;": 2,
	} {
		if f, err := Parse([]byte(text)); err != nil || !same(f, rows, 1, 2, 3, 4) {
			t.Errorf("%q gave %v, %v", text, f, err)
		}
	}
}

func TestBadFiltersSayWhy(t *testing.T) {
	for spec, words := range map[string]string{
		"1 2 3\n\n4 5": "line 3: row 2 has a length of 2", "1,,2": "a number is missing", "1 x 2": `line 1: expected a number, got "x"`,
		"Blur 3\n1 2": "with #", "1 nan": "expected a number", "1 1e39": "finite float32", "1/0": "divides by zero", "[[1 2] [3 4]": "pair up",
		"1 2 1; 2 4 2; 1 2 1 / 16": "unclear", "1 2 / 3 4": "unclear", "[1 2]/2/2": "divided twice", "[1 2 1]'": "transposed",
		"[[[1]], [[2]]]": "several matrices", "[1 2] 3 [4 5]": "outside", "0,25\n0,5\n0,25": "one number or two", "# 1": "no numbers", "1,2\n#DIV/0!,4": `line 2: expected a number, got "#DIV/0!"`,
		"1,2,1 2,4,2": "expected a number", "1 - 2": `got "-"`, strings.Repeat("1 ", 300): "31×31, got the shape (1, 300)",
		"sharpn": "box, gaussian, sharpen", "blur3.txt": "a file that exists", "box5": "a filter's name", "": "a filter's name", ".": "is a directory",
	} {
		if _, err := Make(spec, nil, false); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: expected %q, got %v", spec, words, err)
		}
	}
}

func TestPrintedMatricesAreReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows, columns := rapid.IntRange(1, 5).Draw(t, "rows"), rapid.IntRange(1, 5).Draw(t, "columns")
		values := rapid.SliceOfN(rapid.Float64Range(-1e6, 1e6), rows*columns, rows*columns).Draw(t, "values")
		style := rapid.SampledFrom([][4]string{{"", " ", "\n", ""}, {"", ", ", "; ", ""}, {"[[", ",", "],[", "]]"}, {"{", "\t", "\r\n", "}"}}).Draw(t, "style")
		var lines []string
		for row := range slices.Chunk(values, columns) {
			lines = append(lines, strings.ReplaceAll(strings.Trim(fmt.Sprint(row), "[]"), " ", style[1]))
		}
		text := style[0] + strings.Join(lines, style[2]) + style[3]
		if f, err := Make(text, nil, false); err != nil || !same(f, int64(rows), values...) {
			t.Fatalf("%q gave %v, %v", text, f, err)
		}
	})
}

type parameters = map[string]float64

func TestNamedFilters(t *testing.T) {
	for _, c := range []struct {
		name   string
		with   parameters
		middle []float64 // the middle row
	}{
		{"Box", parameters{"size": 2}, []float64{0.25, 0.25}},
		{"sharpen", nil, []float64{-1, 5, -1}},
		{"sharpen", parameters{"amount": 0.5}, []float64{-0.5, 3, -0.5}},
		{"sobel_x", nil, []float64{-2, 0, 2}},
		{"sobel", parameters{"size": 5}, []float64{-6, -12, 0, 12, 6}},
		{"sobel-y", nil, []float64{0, 0, 0}},
		{"laplacian", nil, []float64{1, -4, 1}},
		{"laplacian", parameters{"size": 5}, []float64{4, -8, -24, -8, 4}},
		{"gaussian", parameters{"sigma": 1e-200}, []float64{0, 1, 0}},
	} {
		f, err := Make(c.name, c.with, false)
		if n := len(c.middle); err != nil || len(f.Values) != n*n || !slices.Equal(f.Values[n/2*n:][:n], c.middle) {
			t.Errorf("%s %v gave %v, %v", c.name, c.with, f, err)
		}
	}
}

func TestHeNormalIsSeededAndScaled(t *testing.T) {
	draw := func(seed float64) []float64 {
		f, _ := Make("he-normal", parameters{"size": 31, "seed": seed}, false)
		return f.Values
	}
	if mean, variance := stat.MeanVariance(draw(1), nil); math.Abs(mean) > 0.005 || math.Abs(variance*31*31/2-1) > 0.15 {
		t.Errorf("mean %g, variance %g", mean, variance)
	}
	if !slices.Equal(draw(1), draw(1)) || slices.Equal(draw(1), draw(2)) {
		t.Error("the seed does not decide the weights")
	}
}

func TestBadParametersSayWhy(t *testing.T) {
	for _, c := range []struct {
		spec, name string
		value      float64
		words      string
	}{
		{"box", "sigma", 1, "takes size, not sigma"}, {"box", "size", 32, "from 1 to 31"}, {"box", "size", 2.5, "whole number"},
		{"gaussian", "size", 4, "odd size"}, {"gaussian", "sigma", 0, "positive"}, {"gaussian", "sigma", 6, "give a size too"},
		{"sobel", "size", 1, "3 or more"}, {"he", "seed", -1, "whole number"}, {"sharpen", "amount", math.NaN(), "finite"}, {"1 2", "size", 3, "named filters"},
	} {
		if _, err := Make(c.spec, parameters{c.name: c.value}, false); err == nil || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%v: got %v", c, err)
		}
	}
	if _, err := Make("sobel", nil, true); err == nil {
		t.Error("weights that sum to 0 were normalized")
	}
}

func TestLargeAndBinaryFilesAreRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "filter")
	for data, words := range map[string]string{strings.Repeat(" ", MaxFileBytes+1): "over the limit", "PK\x03\x04\x14\x00\x00\x00": "neither text"} {
		if err := os.WriteFile(path, []byte(data), 0o666); err != nil {
			t.Fatal(err)
		}
		if _, err := Make(path, nil, false); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("expected %q, got %v", words, err)
		}
	}
}

func FuzzReaders(f *testing.F) {
	f.Add([]byte("k = 1/2 * [[1, \"2,5\"]; [3 4]] # c"))
	f.Add([]byte(npyMagic + "\x01\x00\x37\x00{'descr': '>i2', 'fortran_order': True, 'shape': (2,1)}abcd"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, read := range []func([]byte) (Filter, error){Parse, readNpy} {
			got, err := checked("it", read, data)
			count := int64(1)
			for _, side := range got.Shape {
				count *= side
			}
			if err == nil && count != int64(len(got.Values)) {
				t.Fatal(got)
			}
		}
	})
}
