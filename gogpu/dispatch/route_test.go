package dispatch

import (
	"errors"
	"testing"

	"gogpu/gogpu/fault"
	"gogpu/gogpu/tensor"
)

func TestRoutesFollowTheTopologyAndTheSetting(t *testing.T) {
	defer SetExchange(SetExchange(""))
	// GPUs 0 and 1 are peers, and 2 is nobody's.
	pairs := [][2]int{{0, 1}, {1, 2}, {2, 2}, {tensor.Host, 1}, {1, tensor.Host}, {tensor.Host, tensor.Host}}
	for setting, want := range map[string][]Route{
		"":       {Peer, Staged, Local, Bus, Bus, Local},
		"auto":   {Peer, Staged, Local, Bus, Bus, Local},
		"peer":   {Peer, Peer, Peer, Bus, Bus, Local},
		"staged": {Staged, Staged, Staged, Bus, Bus, Local},
	} {
		SetExchange(setting)
		for i, pair := range pairs {
			got, err := ChooseRoute(pair[0], pair[1], func() (bool, error) {
				if i > 1 || setting == "staged" {
					t.Errorf("%q enabled peer access for %v", setting, pair)
				}
				return i == 0, nil
			})
			if got != want[i] || err != nil {
				t.Errorf("%q, %v: got %s and %v", setting, pair, got, err)
			}
		}
	}
	lost := errors.New("lost")
	SetExchange("")
	if _, err := ChooseRoute(0, 1, func() (bool, error) { return false, lost }); !errors.Is(err, lost) {
		t.Errorf("a GPU that failed gave %v", err)
	}
	SetExchange("fast")
	if _, err := ChooseRoute(0, 0, nil); fault.KindOf(err) != fault.Value {
		t.Errorf("a bad setting gave %v", err)
	}
}
