// Package seeded writes BERT sentence models with random weights, for benchmarks and tests that download nothing.
// Texts that share words get vectors that are alike.
package seeded

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"

	"gogpu/gogpu/device/cuda"
	"gogpu/gogpu/encode/model"
	"gogpu/gogpu/store"
)

// Shape holds a model's sizes.
type Shape struct{ Hidden, Heads, Layers, Intermediate, Vocabulary, MaxTokens int }

// Tiny is for tests.
var Tiny = Shape{Hidden: 128, Heads: 4, Layers: 2, Intermediate: 256, Vocabulary: 1000, MaxTokens: 64}

type object = map[string]any

// Write fills a folder, which sentence-transformers can open too. The model takes the mean, and normalises it.
func Write(folder string, s Shape, seed uint64) error {
	const modules = "sentence_transformers.models."
	for name, contents := range (object{
		"config.json": object{
			"model_type": "bert", "hidden_size": s.Hidden, "num_attention_heads": s.Heads, "num_hidden_layers": s.Layers,
			"intermediate_size": s.Intermediate, "vocab_size": s.Vocabulary, "max_position_embeddings": s.MaxTokens,
		},
		"modules.json": []object{
			{"idx": 0, "name": "0", "path": "", "type": modules + "Transformer"},
			{"idx": 1, "name": "1", "path": "1_Pooling", "type": modules + "Pooling"},
			{"idx": 2, "name": "2", "path": "2_Normalize", "type": modules + "Normalize"},
		},
		"1_Pooling/config.json":     object{"word_embedding_dimension": s.Hidden, "pooling_mode_mean_tokens": true},
		"sentence_bert_config.json": object{"max_seq_length": s.MaxTokens},
		"tokenizer.json":            tokenizer(s.Vocabulary),
	}) {
		if err := store.Stream(filepath.Join(folder, name), func(w io.Writer) error { return json.NewEncoder(w).Encode(contents) }); err != nil {
			return err
		}
	}
	return store.Stream(filepath.Join(folder, "model.safetensors"), func(w io.Writer) error { return write(w, weights(s), seed) })
}

// tokenizer knows the characters of ASCII, and then made-up words.
func tokenizer(size int) object {
	ids, added := map[string]int{}, []object{}
	add := func(piece string) {
		if len(ids) < size {
			ids[piece] = len(ids)
		}
	}
	for id, special := range []string{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"} {
		add(special)
		added = append(added, object{
			"id": id, "content": special, "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
		})
	}
	for c := '!'; c <= '~'; c++ {
		add(string(c))
		add("##" + string(c))
	}
	const consonants, vowels = "bdfgklmnprstvz", "aeiou"
	const syllables = len(consonants) * len(vowels)
	for n := syllables; len(ids) < size; n++ {
		var word []byte
		for rest := n; rest > 0; rest /= syllables {
			word = append(word, consonants[rest%len(consonants)], vowels[rest%syllables/len(consonants)])
		}
		add(string(word))
	}
	return object{
		"version": "1.0", "added_tokens": added, "pre_tokenizer": object{"type": "BertPreTokenizer"},
		"normalizer":     object{"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": true},
		"post_processor": object{"type": "BertProcessing", "cls": []any{"[CLS]", 2}, "sep": []any{"[SEP]", 3}},
		"model": object{
			"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": ids,
		},
	}
}

type weight struct {
	name         string
	mean, spread float64
	shape        []int64
}

// weights keep each block's change small beside its input. Otherwise a deep model gives every text the same vector.
func weights(s Shape) []weight {
	hidden, wide := int64(s.Hidden), int64(s.Intermediate)
	all := []weight{
		{"embeddings.word_embeddings.weight", 0, 0.05, []int64{int64(s.Vocabulary), hidden}},
		{"embeddings.position_embeddings.weight", 0, 0.015, []int64{int64(s.MaxTokens), hidden}},
		{"embeddings.token_type_embeddings.weight", 0, 0.005, []int64{2, hidden}},
	}
	norm := func(name string) {
		all = append(all, weight{name + ".weight", 1, 0.05, []int64{hidden}}, weight{name + ".bias", 0, 0.02, []int64{hidden}})
	}
	linear := func(name string, out, in int64, gain float64) {
		all = append(all, weight{name + ".weight", 0, gain / math.Sqrt(float64(in)), []int64{out, in}}, weight{name + ".bias", 0, 0.02, []int64{out}})
	}
	norm("embeddings.LayerNorm")
	for i := range s.Layers {
		at, small := fmt.Sprintf("encoder.layer.%d.", i), 0.7/math.Sqrt(float64(s.Layers))
		for _, part := range []string{"query", "key", "value"} {
			linear(at+"attention.self."+part, hidden, hidden, 1)
		}
		linear(at+"attention.output.dense", hidden, hidden, small)
		norm(at + "attention.output.LayerNorm")
		linear(at+"intermediate.dense", wide, hidden, 1)
		linear(at+"output.dense", hidden, wide, small)
		norm(at + "output.LayerNorm")
	}
	linear("pooler.dense", hidden, hidden, 1) // unused, but transformers expects it
	return all
}

func write(to io.Writer, all []weight, seed uint64) error {
	entries, end := object{"__metadata__": object{"format": "pt"}}, int64(0)
	for _, w := range all {
		bytes := int64(4)
		for _, size := range w.shape {
			bytes *= size
		}
		entries[w.name], end = model.Entry{DType: "F32", Shape: w.shape, Offsets: [2]int64{end, end + bytes}}, end+bytes
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	for len(header)%8 != 0 {
		header = append(header, ' ')
	}
	file, random := bufio.NewWriterSize(to, 1<<20), rand.New(rand.NewPCG(seed, 0))
	_, _ = file.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)) // Flush has any error
	for _, w := range all {
		span := entries[w.name].(model.Entry).Offsets
		values := make([]float32, (span[1]-span[0])/4)
		for i := range values {
			values[i] = float32(w.mean + w.spread*random.NormFloat64())
		}
		_, _ = file.Write(cuda.BytesOf(values))
	}
	return file.Flush()
}
