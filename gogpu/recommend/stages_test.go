package recommend

import (
	"strings"
	"testing"
)

func TestTooManyLinksAreRefusedBeforeTheSearch(t *testing.T) {
	o := StageOptions{Neighbors: new(256)}
	if err := o.check(3_906_250); err != nil {
		t.Error(err)
	}
	if err := o.check(10_000_000); err == nil || !strings.Contains(err.Error(), "at most 100 neighbors") {
		t.Error(err)
	}
}
