package model

// What sentence-transformers saves around a transformer, in its old layout and its present one.

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"gogpu/gogpu/encode/tokens"
)

// readModules returns the name of the pooling's settings. A bare transformer has none, and gets the mean.
func (s *Settings) readModules() (pooling string, err error) {
	var modules []struct{ Path, Type string }
	if err := s.readJSON("modules.json", &modules); err != nil {
		return "", optional(err)
	}
	order := []string{"Transformer", "Pooling", "Normalize"}
	for i, module := range modules {
		name := module.Type
		if strings.HasPrefix(name, "sentence_transformers.") {
			name = name[strings.LastIndex(name, ".")+1:]
		}
		if i >= len(order) || name != order[i] {
			return "", fmt.Errorf("the module %q is not supported, only a Transformer, then Pooling, then Normalize if wanted", name)
		}
	}
	if len(modules) < 2 {
		return "", errors.New("modules.json names no Pooling, so the model gives no vector for a whole text")
	}
	s.transformer, s.Normalize = modules[0].Path, len(modules) == 3
	return path.Join(modules[1].Path, "config.json"), nil
}

var poolings = map[string]Pooling{"mean": Mean, "cls": First, "max": Max, "mean_sqrt_len_tokens": MeanRoot, "lasttoken": Last}

func (s *Settings) readPooling(name string) error {
	var c map[string]any
	if err := s.readJSON(name, &c); err != nil {
		return err
	}
	var modes []string
	switch given := c["pooling_mode"].(type) {
	case nil:
		for key, value := range c {
			if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && value == true {
				if _, known := poolings[mode]; !known {
					mode, _, _ = strings.Cut(mode, "_token")
				}
				modes = append(modes, mode)
			}
		}
		slices.Sort(modes)
	case []any:
		for _, mode := range given {
			modes = append(modes, fmt.Sprint(mode))
		}
	default:
		modes = []string{fmt.Sprint(given)}
	}
	mode, known := cmp.Or(strings.Join(modes, "+"), "mean"), false
	if s.Pooling, known = poolings[mode]; !known {
		return fmt.Errorf("the pooling %q is not supported, only one of mean, cls, max, mean_sqrt_len_tokens and lasttoken", mode)
	}
	s.SkipPrompt = c["include_prompt"] == false
	return nil
}

// unread are settings of a Transformer that would change its vectors.
var unread = []string{
	"config_args", "config_kwargs", "document_length", "processing_kwargs", "processor_kwargs", "query_expansion", "query_length",
	"tokenizer_args", "tokenizer_name_or_path",
}

func (s *Settings) readTokenizing() error {
	var own struct {
		Limit float64 `json:"max_seq_length"`
		Lower bool    `json:"do_lower_case"`
		Task  string  `json:"transformer_task"`
	}
	var all map[string]any
	for _, kind := range []string{"xlm-roberta", "camembert", "distilbert", "roberta", "bert"} {
		name := s.beside("sentence_" + kind + "_config.json")
		if err := optional(cmp.Or(s.readJSON(name, &own), s.readJSON(name, &all))); err != nil {
			return err
		}
	}
	for _, key := range unread {
		if group, isGroup := all[key].(map[string]any); all[key] != nil && (!isGroup || len(group) > 0) {
			return fmt.Errorf("the Transformer's setting %s is not supported", key)
		}
	}
	var tokenizer struct {
		tokens.Options
		Class string  `json:"tokenizer_class"`
		Limit float64 `json:"model_max_length"` // 1e30 stands for none
		Side  string  `json:"truncation_side"`
	}
	switch err := optional(s.readJSON(s.beside("tokenizer_config.json"), &tokenizer)); {
	case err != nil:
		return err
	case own.Task != "" && own.Task != "feature-extraction":
		return fmt.Errorf(`the task %q is not supported, only "feature-extraction"`, own.Task)
	case tokenizer.Side == "left":
		return errors.New(`the truncation_side "left" is not supported`)
	}
	if tokenizer.Class != "PreTrainedTokenizerFast" && tokenizer.Class != "TokenizersBackend" { // they take tokenizer.json as it is
		s.Tokens = tokenizer.Options
	}
	room := float64(s.Room)
	s.MaxTokens, s.Tokens.LowerFirst = int(max(min(cmp.Or(own.Limit, tokenizer.Limit, room), room), 0)), own.Lower
	return nil
}

func (s *Settings) readPrompts() error {
	var c struct {
		Prompts  map[string]string
		Default  string `json:"default_prompt_name"`
		Type     string `json:"model_type"`
		Truncate int    `json:"truncate_dim"`
	}
	switch err := optional(s.readJSON("config_sentence_transformers.json", &c)); {
	case err != nil:
		return err
	case c.Type != "" && c.Type != "SentenceTransformer":
		return fmt.Errorf("a %q is not supported, only a SentenceTransformer", c.Type)
	case c.Truncate != 0 && c.Truncate < s.Hidden:
		return errors.New("a truncate_dim is not supported: save the model without it, and slice the vectors")
	}
	if s.Prompts = c.Prompts; c.Default != "" {
		prompt, known := c.Prompts[c.Default]
		if !known {
			return fmt.Errorf("its default prompt, %q, is not among its prompts", c.Default)
		}
		s.Prompts[""] = prompt
	}
	return nil
}
