package model

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// family holds the names that an architecture gives to the parts of a layer.
type family struct {
	layer                                    string
	qkv                                      []string
	mix, attentionNorm, up, down, outputNorm string
	countsFromPad                            bool
}

var families = func() map[string]*family {
	bert := family{
		"encoder.layer", []string{"attention.self.query", "attention.self.key", "attention.self.value"},
		"attention.output.dense", "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm", false,
	}
	distil := family{
		"transformer.layer", []string{"attention.q_lin", "attention.k_lin", "attention.v_lin"},
		"attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm", false,
	}
	roberta := bert
	roberta.countsFromPad = true
	return map[string]*family{"bert": &bert, "distilbert": &distil, "roberta": &roberta, "xlm-roberta": &roberta, "camembert": &roberta}
}()

// WeightFiles names the files that hold the weights, whether they are there or not.
func (s *Settings) WeightFiles() ([]string, error) {
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	single := s.beside("model.safetensors")
	_, missing := os.Stat(filepath.Join(s.Folder, single))
	if missing == nil {
		return []string{single}, nil
	}
	if err := s.readJSON(single+".index.json", &index); err != nil {
		return []string{single}, optional(err)
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	for i, name := range names {
		if names[i] = s.beside(name); !filepath.IsLocal(name) {
			return nil, fmt.Errorf("its index names %q, which is outside its folder", name)
		}
	}
	return names, nil
}

// Load reads the weights.
func (s *Settings) Load(ctx context.Context) (*Model, error) {
	names, err := s.WeightFiles()
	if err != nil {
		return nil, err
	}
	tensors := map[string]stored{}
	for _, name := range names {
		file, err := openTensors(filepath.Join(s.Folder, name), tensors)
		if file != nil {
			defer func() { _ = file.Close() }()
		}
		if errors.Is(err, fs.ErrNotExist) && len(names) == 1 {
			return nil, fmt.Errorf("it has no %s. Weights in pytorch_model.bin are a pickle, which can run code, and are never read: "+
				"convert a model that you trust with SentenceTransformer(name).save(folder)", name)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	s.Read = append(s.Read, names...)
	r := &reader{ctx: ctx, tensors: tensors}
	m := r.model(s)
	return m, r.err
}

// reader does nothing more after its first error.
type reader struct {
	ctx     context.Context
	tensors map[string]stored
	prefix  string // as in "bert.", which a model with a head puts before every name
	err     error
}

func (r *reader) model(s *Settings) *Model {
	const words = "embeddings.word_embeddings.weight"
	for _, name := range slices.Sorted(maps.Keys(r.tensors)) {
		if prefix, found := strings.CutSuffix(name, words); found {
			r.prefix = prefix
			break
		}
	}
	m, f, hidden := &Model{Config: s.Config}, s.family, int64(s.Hidden)
	m.Words = r.values(nil, words, int64(s.Vocabulary), hidden)
	m.Positions = r.values(nil, "embeddings.position_embeddings.weight", int64(s.Room+s.Pad+1), hidden)
	if s.types > 0 {
		types := r.values(nil, "embeddings.token_type_embeddings.weight", int64(s.types), hidden)
		for i := 0; i < len(m.Positions) && r.err == nil; i++ {
			m.Positions[i] += types[i%s.Hidden]
		}
	}
	m.EmbeddingNorm = r.norm("embeddings.LayerNorm", hidden)
	for i := 0; i < s.Layers && r.err == nil; i++ {
		at := fmt.Sprintf("%s.%d.", f.layer, i)
		m.Layers = append(m.Layers, Layer{
			QKV: r.linear(s.Hidden, s.Hidden, at, f.qkv...), Mix: r.linear(s.Hidden, s.Hidden, at, f.mix),
			Up: r.linear(s.Intermediate, s.Hidden, at, f.up), Down: r.linear(s.Hidden, s.Intermediate, at, f.down),
			AttentionNorm: r.norm(at+f.attentionNorm, hidden), OutputNorm: r.norm(at+f.outputNorm, hidden),
		})
	}
	return m
}

var oldNames = strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")

func (r *reader) values(before []float32, name string, shape ...int64) []float32 {
	if r.err != nil {
		return nil
	}
	t, found := r.tensors[r.prefix+name]
	if !found {
		t, found = r.tensors[r.prefix+oldNames.Replace(name)]
	}
	if !found {
		r.err = fmt.Errorf("its weights lack %s", name)
		return nil
	}
	values, err := t.appendTo(r.ctx, before, shape...)
	if err != nil {
		r.err = fmt.Errorf("the weight %s: %w", name, err)
	}
	return values
}

func (r *reader) norm(name string, size int64) Norm {
	return Norm{r.values(nil, name+".weight", size), r.values(nil, name+".bias", size)}
}

// linear stacks the outputs of its parts.
func (r *reader) linear(out, in int, at string, parts ...string) Linear {
	l := Linear{Out: out * len(parts), In: in}
	for _, part := range parts {
		l.Weight, l.Bias = r.values(l.Weight, at+part+".weight", int64(out), int64(in)), r.values(l.Bias, at+part+".bias", int64(out))
	}
	return l
}
