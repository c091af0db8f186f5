package recommend

import (
	"cmp"
	"context"
	"html"
	"regexp"
	"runtime"
	"strings"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/encode"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/table"
	"gogpu/gogpu/search"
	"gogpu/gogpu/tensor"
)

// chunkBytes bounds the copies through which vectors reach the catalogue.
const chunkBytes = 64 << 20

var storedTypes = map[string]tensor.DType{"float32": tensor.Float32, "float16": tensor.Float16, "bfloat16": tensor.BFloat16}

// Build uses the options about vectors, the index and the stages. It may be called once.
func (d *Draft) Build(ctx context.Context, o Options) (*Recommender, error) {
	if d.catalog.owners.Load() != 0 || d.catalog.vectors.buffer != nil {
		return nil, fault.Other.Errorf("a draft is built once")
	}
	if o.Progress == nil {
		o.Progress = func(string, int, int) {}
	}
	r := d.catalog.onDevice()
	if err := r.use(func() error { return d.build(ctx, r, &o) }); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (d *Draft) build(ctx context.Context, r *Recommender, o *Options) (err error) {
	device, dim := dispatch.Auto, int64(0)
	if o.Device != nil {
		device = *o.Device
	} else if o.Vectors != nil && o.Vectors.Device != tensor.Host {
		device = o.Vectors.Device
	}
	if err := d.checkSource(o); err != nil {
		return err
	}
	if o.Encoder != "" {
		r.Encoder, r.EncoderDType, r.EncoderTokens = cmp.Or(o.EncoderName, o.Encoder), o.EncoderDType, o.EncoderTokens
		if err := r.openEncoder(ctx, o.Encoder, device); err != nil {
			return err
		}
		dim = int64(r.encoder.Dim())
	}
	if o.Vectors != nil && dim != 0 && o.Vectors.Shape[1] != dim {
		return fault.Value.Errorf("expected vectors of %d numbers, as the encoder makes, got %d", dim, o.Vectors.Shape[1])
	} else if o.Vectors != nil {
		dim = o.Vectors.Shape[1]
	}
	options := search.Options{Kind: cmp.Or(o.Kind, search.Flat), Metric: "cosine", DType: cmp.Or(o.DType, "float16"), Dim: dim}
	if r.index, err = search.New(options, []int{device}); err != nil {
		return err
	}
	if r.vectors, err = newVectors(r.Len(), int(dim), storedTypes[options.DType]); err != nil {
		return err
	}
	if o.Vectors != nil {
		err = r.vectors.copyFrom(ctx, o.Vectors)
	} else {
		err = d.embed(ctx, r, o)
	}
	if err == nil {
		err = r.buildStages(ctx, o)
	}
	if err != nil {
		return err
	}
	o.Progress("indexing", 0, 0)
	return r.index.Add(ctx, dispatch.Anywhere, r.vectors.operand(), nil)
}

func (d *Draft) checkSource(o *Options) error {
	switch v, count := o.Vectors, int64(d.catalog.Len()); {
	case v == nil && o.Encoder == "":
		return fault.Value.Errorf("expected an encoder or vectors, got neither")
	case v == nil && len(d.text) == 0:
		return fault.Value.Errorf("none of %s looks like text to embed: choose some with text_columns, or give vectors", table.Names(d.catalog.items.Columns))
	case v == nil:
	case !v.DType.IsReal() || v.DType == tensor.Bool:
		return fault.Type.Errorf("expected real numbers for vectors, got %s", v.DType)
	case len(v.Shape) != 2 || v.Shape[0] != count:
		return fault.Value.Errorf("expected vectors of shape (%d, dim), a row for each item, got %s", count, tensor.FormatShape(v.Shape))
	}
	return nil
}

func (v *vectors) copyFrom(ctx context.Context, o *dispatch.Operand) error {
	step := max(1, chunkBytes/(o.Shape[1]*o.ItemSize))
	for first := int64(0); first < o.Shape[0]; first += step {
		part := *o
		part.Ptr, part.Shape = o.Ptr+uintptr(first*o.Strides[0]), []int64{min(step, o.Shape[0]-first), o.Shape[1]}
		if err := dispatch.OnHost(ctx, "recommend.build", &part, func(m *tensor.Tensor) error { return v.fill(ctx, int(first), m) }); err != nil {
			return err
		}
	}
	return nil
}

// embed keeps two chunks under way, so that the encoder works while the host joins texts and stores vectors.
func (d *Draft) embed(ctx context.Context, r *Recommender, o *Options) error {
	count, dim := r.Len(), int64(r.vectors.dim)
	step := int(max(1, chunkBytes/(4*dim)))
	o.Progress("embedding", 0, count)
	return cpu.For(ctx, 2, int64(dispatch.CeilDiv(count, step)), func(_ int, chunk int64) error {
		first := int(chunk) * step
		texts := make([]string, min(step, count-first))
		for i := range texts {
			texts[i] = d.Text(first + i)
		}
		rows, err := r.encoder.Encode(ctx, encode.Input{Texts: texts, Role: encode.Document, Progress: func(done int) { o.Progress("embedding", done, count) }})
		if err != nil {
			return err
		}
		defer runtime.KeepAlive(rows)
		return r.vectors.fill(ctx, first, &hostOperand("vectors", rows, tensor.Float32, int64(len(texts)), dim).Tensor)
	})
}

var (
	endTag = regexp.MustCompile(`(?i)</[a-z][a-z0-9]*>|<br ?/?>`)
	markup = regexp.MustCompile(`(?is)<style\b.*?</style>|<script\b.*?</script>|<!--.*?-->|</?[a-z][^<>]*>`)
)

// withoutMarkup keeps the words of HTML, as shops export it. Its tags and styles would use up the encoder's tokens.
func withoutMarkup(text string) string {
	if !strings.Contains(text, "<") || !endTag.MatchString(text) {
		return text
	}
	return strings.Join(strings.Fields(html.UnescapeString(markup.ReplaceAllLiteralString(text, " "))), " ")
}

// Text is what is embedded for an item: its text columns, as sentences.
func (d *Draft) Text(row int) string {
	var text []byte
	for _, column := range d.text {
		cell := column.Cells.At(row)
		if cell == "" {
			continue
		} else if column.Kind == table.List {
			cell = strings.ReplaceAll(cell, table.ListSeparator, ", ")
		} else if column.Name == d.catalog.CategoryColumn {
			cell = strings.Join(d.catalog.categories.split(cell), ", ")
		} else {
			cell = withoutMarkup(cell)
		}
		if len(text) > 0 && !strings.ContainsRune(".!?", rune(text[len(text)-1])) {
			text = append(text, '.')
		}
		if len(text) > 0 {
			text = append(text, ' ')
		}
		text = append(text, cell...)
	}
	return string(text)
}
