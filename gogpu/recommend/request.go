package recommend

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/table"
)

// ID names an item or a user. In JSON, 7 and "7" are the same one, and "007" is another.
type ID string

// UnmarshalJSON takes a string or a number.
func (id *ID) UnmarshalJSON(data []byte) error {
	cell, kind := table.Cell(data)
	if kind != table.Number && data[0] != '"' {
		return fault.Value.Errorf("expected a string or a number for an id, got %s", brief(data))
	}
	*id = ID(cell)
	return nil
}

// Vector refuses null, which is what JavaScript makes of NaN, and encoding/json would take for 0.
type Vector []float32

// UnmarshalJSON takes an array of numbers.
func (v *Vector) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]float32)(v)) != nil || *v != nil && bytes.Contains(data, []byte("null")) {
		return fault.Value.Errorf("expected an array of finite float32 numbers for vector, got %s", brief(data))
	}
	return nil
}

// Request asks for recommendations. Text or Vector, and Liked, are blended. A user's taste counts only when there is
// none of those, but what the user has seen is always left out.
type Request struct {
	Text    *string `json:"text,omitempty"`
	Vector  Vector  `json:"vector,omitempty"`
	Liked   []ID    `json:"liked,omitempty"`
	User    *ID     `json:"user,omitempty"`
	Exclude []ID    `json:"exclude,omitempty"`
	// Fields are the columns to return. With nil, they are all but the id.
	Fields []string `json:"fields,omitzero"`
	Settings
}

const requestKeys = "text, vector, liked, user, exclude, fields, k, where, max_per_category, diversity, weights or candidates"

// ParseRequest reads a request's JSON. Prepare checks its values.
func ParseRequest(data []byte) (*Request, error) {
	request := &Request{}
	return request, DecodeRequest(data, request)
}

// DecodeRequest is Decode for a Request, or a struct that embeds one.
func DecodeRequest(data []byte, into any) error {
	err := Decode(data, into)
	if err != nil && strings.HasPrefix(err.Error(), "unknown field") {
		err = fault.Value.Errorf("%w: expected %s", err, requestKeys)
	}
	return err
}

// Decode reads one JSON object into a struct, and refuses unknown keys. Its errors are for users.
func Decode(data []byte, into any) error {
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); len(data) == 0 || data[0] != '{' {
		return fault.Value.Errorf("expected a JSON object, got %s", brief(data))
	}
	if !utf8.Valid(data) {
		return fault.Value.Errorf("expected JSON in UTF-8, got other bytes")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		return fault.Value.Errorf("expected %s for %s, got %.40s", jsonKind(wrong.Type), name, wrong.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fault.Value.Errorf("invalid JSON at byte %d: %w", syntax.Offset, err)
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fault.Value.Errorf("invalid JSON: it ends too soon")
	case err != nil:
		return fault.Value.Errorf("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	case decoder.InputOffset() < int64(len(data)):
		return fault.Value.Errorf("invalid JSON: there is more after the object")
	}
	return nil
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "an integer"
	case reflect.Float32, reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	}
	return "an object"
}

// brief shows some JSON in a message, on one line.
func brief(data []byte) string {
	var compact bytes.Buffer
	if len(data) == 0 {
		return "nothing"
	} else if len(data) > 60 || json.Compact(&compact, data) != nil {
		return table.Quote(string(data[:min(len(data), 100)]))
	}
	return compact.String()
}
