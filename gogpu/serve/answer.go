package serve

import (
	"strconv"
	"time"

	"gogpu/gogpu/recommend"
)

// The stages of a request.
const (
	prepare = iota
	queue
	encode
	search
	rank
	total
	stageCount
)

var stageNames = [stageCount]string{"prepare", "queue", "encode", "search", "rank", "total"}

type times [stageCount]time.Duration

func (t *times) add(steps recommend.Times) {
	t[prepare] += steps.Prepare
	t[encode] += steps.Encode
	t[search] += steps.Search
	t[rank] += steps.Rank
}

func ms(d time.Duration) float64 { return float64(d.Microseconds()) / 1e3 }

// results write themselves as a JSON array.
type results interface{ AppendJSON([]byte) []byte }

// appendAnswer needs no escapes, since a configuration's name is plain.
func appendAnswer(out []byte, found results, configuration string, fellBack bool, spent *times) []byte {
	out = found.AppendJSON(append(out, `{"results":`...))
	if configuration != "" {
		out = append(append(append(out, `,"configuration":"`...), configuration...), `","fallback":`...)
		out = strconv.AppendBool(out, fellBack)
	}
	out = append(out, `,"times_ms":{`...)
	for stage, name := range stageNames {
		out = append(append(append(out, '"'), name...), `":`...)
		out = append(strconv.AppendFloat(out, ms(spent[stage]), 'f', -1, 64), ',')
	}
	return append(out[:len(out)-1], "}}\n"...)
}
