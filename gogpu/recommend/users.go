package recommend

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/recommend/table"
)

// tasteItems is how many of the latest items that a user liked stand for the user's taste.
const tasteItems = 256

// users holds each user's distinct items: first those liked, from the latest back, and then the others.
type users struct {
	ids    table.Strings
	finder *table.Finder
	starts []int32 // in rows, and then their end
	liked  []int32 // for each user, a count
	rows   []int32
}

// history is nil for an unknown user, and in a catalogue without users.
func (u *users) history(id ID) (liked, seen []int32) {
	if u == nil {
		return nil, nil
	}
	user := u.finder.Find(string(id))
	if user < 0 {
		return nil, nil
	}
	seen = u.rows[u.starts[user]:u.starts[user+1]]
	return seen[:min(u.liked[user], tasteItems)], seen
}

// event is a row of the interactions.
type event struct {
	user, item, row int32
	rating          float32 // or NaN
}

// interactionColumns are a table's columns by role. The last two may be nil.
type interactionColumns struct{ user, item, rating, time *table.Column }

func (c *catalog) chooseInteractions(t *table.Table, o *Options) (i interactionColumns, err error) {
	var bad [3]error
	i.user, bad[0] = t.Choose(table.User, o.UserColumn)
	i.item, bad[1] = t.ChooseItem(o.ItemColumn, c.IDColumn, i.user)
	i.rating, bad[2] = t.Choose(table.Rating, o.RatingColumn)
	i.time, _ = t.Choose(table.Time, nil) // no option settles a tie, and the note says what was used
	if err := cmp.Or(bad[:]...); err != nil {
		return i, err
	}
	for role, column := range []*table.Column{i.user, i.item} {
		if r := []table.Role{table.User, table.Item}[role]; column == nil {
			return i, t.Errorf("none of %s looks like the %s column: choose one with %s", table.Names(t.Columns), r.Noun, r.Option)
		}
	}
	if i.user = i.user.AsIDs(); i.rating != nil {
		if i.rating = i.rating.Typed(); i.rating.Kind != table.Number {
			return i, notNumbers(t, i.rating)
		}
	}
	return i, nil
}

func notNumbers(t *table.Table, c *table.Column) error {
	row := c.FirstText()
	return t.Errorf("expected numbers in the column %s, got %s on %s", table.Quote(c.Name), table.Quote(c.Cells.At(row)), t.Place(row))
}

func (c *catalog) readInteractions(ctx context.Context, t *table.Table, o *Options) error {
	columns, err := c.chooseInteractions(t, o)
	if err != nil {
		return err
	}
	u := &users{}
	events, err := c.readEvents(ctx, t, columns, u)
	if err != nil {
		return err
	}
	note := fmt.Sprintf("%s: users are in %s and items in %s", t.Source, table.Quote(columns.user.Name), table.Quote(columns.item.Name))
	if columns.rating != nil {
		note += fmt.Sprintf("; a %s below the user's own mean is not a like", table.Quote(columns.rating.Name))
	}
	times := timesOf(columns.time)
	if times != nil {
		note += fmt.Sprintf("; %s says which are the latest", table.Quote(columns.time.Name))
	} else if columns.time != nil {
		note += fmt.Sprintf("; %s holds neither numbers nor ISO dates, so later rows count as more recent", table.Quote(columns.time.Name))
	}
	c.Notes, c.users = append(append(c.Notes, t.Notes...), note), u
	u.finder = table.NewFinder(&u.ids, func(int, int) {})
	if err := u.group(ctx, events, times); err != nil {
		return err
	}
	counts := make([]float64, c.Len())
	for _, row := range u.rows {
		counts[row]++
	}
	c.popularity = popularityOf(counts)
	return nil
}

// readEvents also lists the users. It skips items that are not in the catalogue, as logs outlive what they name.
func (c *catalog) readEvents(ctx context.Context, t *table.Table, columns interactionColumns, u *users) ([]event, error) {
	events, numbers, skipped, example := make([]event, 0, t.Len()), map[string]int32{}, 0, 0
	var ratings []float64
	if columns.rating != nil {
		ratings = parseNumbers(columns.rating)
	}
	for row := range t.Len() {
		if row%4096 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		name, id := columns.user.Cells.At(row), columns.item.Cells.At(row)
		e := event{item: c.finder.Find(id), row: int32(row), rating: float32(math.NaN())}
		if e.item < 0 && c.ids.Kind == table.Number {
			e.item = c.finder.Find(strings.TrimSuffix(id, ".0"))
		}
		if e.item < 0 || name == "" {
			if skipped++; skipped == 1 {
				example = row
			}
			continue
		}
		var known bool
		if e.user, known = numbers[name]; !known {
			e.user, numbers[name] = int32(u.ids.Len()), int32(u.ids.Len())
			u.ids.Add(name)
		}
		if ratings != nil {
			e.rating = float32(ratings[row])
		}
		events = append(events, e)
	}
	first := fmt.Sprintf("the user %s and the item %s on %s", table.Quote(columns.user.Cells.At(example)), table.Quote(columns.item.Cells.At(example)), t.Place(example))
	if len(events) == 0 {
		return nil, t.Errorf("no row has a user and an item of the catalogue, whose ids are like %s: it starts with %s", table.Quote(c.ids.Cells.At(0)), first)
	} else if skipped > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("%s: skipped %d of %d rows for want of a user or a known item, first %s", t.Source, skipped, t.Len(), first))
	}
	return events, nil
}

// group sorts events into histories.
func (u *users) group(ctx context.Context, events []event, times []float64) error {
	histories, counts := make([][]event, u.ids.Len()), make([]int, u.ids.Len())
	for _, e := range events {
		counts[e.user]++
	}
	room := make([]event, len(events))
	for user, count := range counts {
		histories[user], room = room[:0:count], room[count:]
	}
	for _, e := range events {
		histories[e.user] = append(histories[e.user], e)
	}
	u.liked, u.starts = make([]int32, len(histories)), make([]int32, 1, len(histories)+1)
	err := cpu.Chunks(ctx, int64(len(histories)), 256, func(user, end int64) {
		for ; user < end; user++ {
			histories[user], u.liked[user] = arrange(histories[user], times)
		}
	})
	for _, history := range histories {
		for _, e := range history {
			u.rows = append(u.rows, e.item)
		}
		u.starts = append(u.starts, int32(len(u.rows)))
	}
	return err
}

// arrange keeps a user's last word on each item, and puts those liked first.
func arrange(history []event, times []float64) (_ []event, liked int32) {
	latest := func(a, b event) int {
		if times == nil {
			return cmp.Compare(b.row, a.row)
		}
		return cmp.Or(cmp.Compare(times[b.row], times[a.row]), cmp.Compare(b.row, a.row))
	}
	slices.SortFunc(history, func(a, b event) int { return cmp.Or(cmp.Compare(a.item, b.item), latest(a, b)) })
	history = slices.CompactFunc(history, func(a, b event) bool { return a.item == b.item })
	var sum, rated float64
	for _, e := range history {
		if e.rating == e.rating {
			sum, rated = sum+float64(e.rating), rated+1
		}
	}
	disliked := func(e event) int {
		if e.rating < float32(sum/rated) {
			return 1
		}
		return 0
	}
	slices.SortFunc(history, func(a, b event) int { return cmp.Or(disliked(a)-disliked(b), latest(a, b)) })
	for _, e := range history {
		liked += int32(1 - disliked(e))
	}
	return history, liked
}

// popularityOf puts counts on a logarithmic scale from 0 to 1. Missing and negative ones are 0.
func popularityOf(counts []float64) []float32 {
	popularity, most := make([]float32, len(counts)), 0.0
	for _, count := range counts {
		if count > most {
			most = min(count, math.MaxFloat64)
		}
	}
	for row, count := range counts {
		if count > 0 {
			popularity[row] = float32(math.Log1p(min(count, most)) / math.Log1p(most))
		}
	}
	return popularity
}
