// Package ab assigns users to named configurations, and compares their latencies.
package ab

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend"
	"gogpu/gogpu/store"
)

const (
	// Baseline is the place of the configuration that the others are compared with, and fall back to.
	Baseline = 0

	version            = 1
	mostConfigurations = 32
	mostBytes          = 1 << 20
	mostWeight         = 1e12
)

// Configuration is one way to answer.
type Configuration struct {
	Name    string   `json:"name"`
	Weight  *float64 `json:"weight"`
	Catalog string   `json:"catalog"` // a folder, in place of the server's own
	recommend.Settings
}

// Test is the contents of a test's file.
type Test struct {
	Version        int             `json:"version"`
	Name           string          `json:"name"`
	Configurations []Configuration `json:"configurations"`
}

func (c *Configuration) weight() float64 {
	if c.Weight == nil {
		return 1
	}
	return *c.Weight
}

func (t *Test) weight() (sum float64) {
	for i := range t.Configurations {
		sum += t.Configurations[i].weight()
	}
	return sum
}

// Assign returns a user's configuration. The rule is documented, and running tests depend on it: never change it.
func (t *Test) Assign(user string) (chosen int) {
	digest := sha256.Sum256([]byte(t.Name + ":" + user))
	point, sum := float64(binary.BigEndian.Uint32(digest[:]))/(1<<32)*t.weight(), 0.0
	for i := range t.Configurations {
		if sum += t.Configurations[i].weight(); point < sum {
			return i
		}
	}
	return Baseline
}

// Read reads a test's file. The catalogues that it names are relative to it.
func Read(path string) (*Test, error) {
	file, _, err := store.OpenFile(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(store.Text(file), mostBytes+1))
	if err != nil {
		return nil, err
	}
	t, err := Parse(data)
	if err != nil {
		return nil, err
	}
	for i, c := range t.Configurations {
		if c.Catalog != "" && !filepath.IsAbs(c.Catalog) {
			t.Configurations[i].Catalog = filepath.Join(filepath.Dir(path), c.Catalog)
		}
	}
	return t, nil
}

// Parse reads a test's JSON.
func Parse(data []byte) (*Test, error) {
	if len(data) > mostBytes {
		return nil, fault.Value.Errorf("expected at most %s of JSON", fault.Bytes(mostBytes))
	}
	data = []byte(strings.TrimPrefix(string(data), "\ufeff"))
	// A newer file may have keys that this version would complain of first.
	var head struct{ Version int }
	if json.Unmarshal(data, &head) == nil && head.Version > version {
		return nil, fault.Value.Errorf("it has version %d, and this gogpu reads version %d: upgrade gogpu", head.Version, version)
	}
	t := &Test{}
	if err := recommend.Decode(data, t); err != nil {
		return nil, err
	}
	return t, t.check()
}

// Names go into metrics and logs, and a colon would make the hashed text ambiguous.
var plainName = regexp.MustCompile(`^[\pL\pN][\pL\pN\pM _.+-]{0,63}$`)

func checkName(what, name string) error {
	if !plainName.MatchString(name) {
		return fault.Value.Errorf(`expected %s to have a "name" of 1 to 64 letters, digits, spaces and _.+-, got %.80q`, what, name)
	}
	return nil
}

func (t *Test) check() error {
	if t.Version != version {
		return fault.Value.Errorf(`expected "version": %d`, version)
	}
	if err := checkName("the test", t.Name); err != nil {
		return err
	}
	if n := len(t.Configurations); n == 0 || n > mostConfigurations {
		return fault.Value.Errorf(`expected 1 to %d "configurations", got %d`, mostConfigurations, n)
	}
	for i, c := range t.Configurations {
		if err := checkName("each configuration", c.Name); err != nil {
			return err
		}
		if slices.ContainsFunc(t.Configurations[:i], func(other Configuration) bool { return other.Name == c.Name }) {
			return fault.Value.Errorf("two configurations are named %q", c.Name)
		}
		if c.weight() < 0 || c.weight() > mostWeight {
			return fault.Value.Errorf("expected the weight of %q to be from 0 to %g, got %g", c.Name, mostWeight, c.weight())
		}
	}
	if t.weight() == 0 {
		return fault.Value.Errorf("expected a configuration with a weight above 0")
	}
	return nil
}
