package model

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"gogpu/gogpu/encode/tokens"
)

// Settings are all that a model's folder says, but for its tokenizer and the values of its weights.
type Settings struct {
	Config
	Folder             string
	Layers, Vocabulary int
	Tokens             tokens.Options
	Prompts            map[string]string // by name, and the default under ""
	SkipPrompt         bool              // pooling leaves a prompt out
	// Pad is RoBERTa's padding id, after which its positions count. Other models have -1.
	Pad int
	// Room is the most tokens that the positions allow.
	Room int
	// Read names the files that have been read.
	Read []string

	transformer string // its folder, within the model's
	family      *family
	types       int
}

// config is config.json. DistilBERT has its own names for most of it.
type config struct {
	Type         string  `json:"model_type"`
	Hidden       int     `json:"hidden_size"`
	Heads        int     `json:"num_attention_heads"`
	Layers       int     `json:"num_hidden_layers"`
	Intermediate int     `json:"intermediate_size"`
	Activation   string  `json:"hidden_act"`
	Vocabulary   int     `json:"vocab_size"`
	Positions    int     `json:"max_position_embeddings"`
	PositionType string  `json:"position_embedding_type"`
	Types        int     `json:"type_vocab_size"`
	Eps          float64 `json:"layer_norm_eps"`
	Pad          *int    `json:"pad_token_id"`
	Decoder      bool    `json:"is_decoder"`
	Quantization any     `json:"quantization_config"`

	DistilHidden       int    `json:"dim"`
	DistilHeads        int    `json:"n_heads"`
	DistilLayers       int    `json:"n_layers"`
	DistilIntermediate int    `json:"hidden_dim"`
	DistilActivation   string `json:"activation"`
}

// Inspect reads a folder's settings, and refuses a model that is not supported. The weights need not be there yet.
func Inspect(folder string) (*Settings, error) {
	s := &Settings{Folder: folder, Pad: -1}
	pooling, err := s.readModules()
	if err == nil {
		err = s.readConfig()
	}
	if err == nil && pooling != "" {
		err = s.readPooling(pooling)
	}
	if err == nil {
		err = cmp.Or(s.readTokenizing(), s.readPrompts())
	}
	return s, err
}

// Tokenizer is the name of the tokenizer's file.
func (s *Settings) Tokenizer() string { return s.beside("tokenizer.json") }

func (s *Settings) beside(name string) string { return path.Join(s.transformer, name) }

func (s *Settings) readConfig() error {
	var named struct {
		Type string `json:"model_type"`
	}
	name := s.beside("config.json")
	if err := s.readJSON(name, &named); err != nil { // other architectures give the same keys other types
		return err
	}
	if s.family = families[named.Type]; s.family == nil {
		return fmt.Errorf("the architecture %q is not supported, only bert, distilbert, roberta, xlm-roberta and camembert", named.Type)
	}
	c := config{Eps: 1e-12, Types: 2, Positions: 512}
	if err := s.readJSON(name, &c); err != nil {
		return err
	}
	if c.Type == "distilbert" {
		c.Hidden, c.Heads, c.Layers, c.Intermediate = c.DistilHidden, c.DistilHeads, c.DistilLayers, c.DistilIntermediate
		c.Activation, c.Types, c.Eps = c.DistilActivation, 0, 1e-12
	}
	if s.family.countsFromPad {
		s.Pad = *cmp.Or(c.Pad, new(1))
	}
	s.Hidden, s.Heads, s.Intermediate, s.Eps = c.Hidden, c.Heads, c.Intermediate, c.Eps
	s.Layers, s.Vocabulary, s.types, s.Room = c.Layers, c.Vocabulary, c.Types, c.Positions-s.Pad-1
	sizes := []int{s.Hidden, s.Heads, s.Intermediate, s.Layers, s.Vocabulary, s.Room, s.Pad + 2, s.types + 1}
	switch {
	case c.Activation != "" && c.Activation != "gelu":
		return fmt.Errorf(`the activation %q is not supported, only "gelu"`, c.Activation)
	case c.PositionType != "" && c.PositionType != "absolute":
		return fmt.Errorf(`the position embedding %q is not supported, only "absolute"`, c.PositionType)
	case c.Decoder:
		return fmt.Errorf("%s sets is_decoder, and decoders are not supported", name)
	case c.Quantization != nil:
		return fmt.Errorf("%s has a quantization_config, and quantized weights are not supported", name)
	case slices.Min(sizes) < 1 || slices.Max(sizes) > 1<<24 || s.Hidden%s.Heads != 0 || s.Eps <= 0:
		return fmt.Errorf("%s has sizes that cannot be: %d layers of %d features in %d heads, %d intermediate features, "+
			"%d words, %d positions and an epsilon of %g", name, s.Layers, s.Hidden, s.Heads, s.Intermediate, s.Vocabulary, s.Room, s.Eps)
	}
	return nil
}
