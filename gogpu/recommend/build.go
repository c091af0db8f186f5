package recommend

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gogpu/gogpu/device/cpu"
	"gogpu/gogpu/dispatch"
	"gogpu/gogpu/fault"
	"gogpu/gogpu/recommend/table"
)

// Options say how to build a catalogue. A column that is nil is guessed, and one that is "" is not wanted.
type Options struct {
	IDColumn          *string  `json:"id_column"`
	TextColumns       []string `json:"text_columns"`
	CategoryColumn    *string  `json:"category_column"`
	CategorySeparator string   `json:"category_separator"` // "|" if empty
	PopularityColumn  string   `json:"popularity_column"`

	Interactions *table.Table `json:"-"`
	UserColumn   *string      `json:"user_column"`
	ItemColumn   *string      `json:"item_column"`
	RatingColumn *string      `json:"rating_column"`

	// Encoder is a model's folder, and EncoderName what to call it.
	Encoder       string `json:"-"`
	EncoderName   string `json:"encoder"`
	EncoderDType  string `json:"encoder_dtype"`
	EncoderTokens int    `json:"encoder_max_tokens"`
	// Vectors, if set, has a row for each item. The encoder is then only for requests, and may be left out.
	Vectors *dispatch.Operand `json:"-"`

	Kind  string `json:"kind"`  // of the index: "flat" if empty
	DType string `json:"dtype"` // "float16" if empty
	StageOptions
	// Device is nil for the default one.
	Device *int `json:"device"`
	// Progress, if set, is told from any goroutine of each step, and of how many more of its items are done.
	Progress func(step string, done, total int) `json:"-"`
}

// Draft is a catalogue whose tables have been read and checked, and which has no vectors yet.
type Draft struct {
	catalog *catalog
	text    []*table.Column
}

// NewDraft uses the options about columns and interactions. It is quick, and needs no model.
func NewDraft(ctx context.Context, items *table.Table, o Options) (*Draft, error) {
	d := &Draft{catalog: &catalog{about: about{CategorySeparator: cmp.Or(o.CategorySeparator, "|"), Notes: slices.Clone(items.Notes)}}}
	id, badID := items.ChooseID(o.IDColumn)
	category, badCategory := items.Choose(table.Category, o.CategoryColumn)
	popularity, badPopularity := items.Choose(table.Role{Option: "popularity_column"}, &o.PopularityColumn)
	if err := cmp.Or(badID, badCategory, badPopularity, o.check(items.Len()), d.chooseText(items, o.TextColumns, id, category)); err != nil {
		return nil, err
	}
	if o.Interactions == nil && cmp.Or(o.UserColumn, o.ItemColumn, o.RatingColumn) != nil {
		return nil, fault.Value.Errorf("user_column, item_column and rating_column are columns of the interactions, but none were given")
	}
	if err := d.catalog.takeItems(ctx, items, id, category); err != nil {
		if o.IDColumn == nil && ctx.Err() == nil && id != items.Columns[0] { // it may be such as author_id
			err = fault.Value.Errorf(`%w. If that is not the id column, choose one with id_column, or "" for none`, err)
		}
		return nil, err
	}
	if o.Interactions != nil {
		if err := d.catalog.readInteractions(ctx, o.Interactions, &o); err != nil {
			return nil, err
		}
	}
	if popularity != nil {
		if popularity = popularity.Typed(); popularity.Kind != table.Number {
			return nil, notNumbers(items, popularity)
		}
		d.catalog.popularity = popularityOf(parseNumbers(popularity))
	}
	return d, nil
}

// Columns names the category column, which may be empty, and the text columns.
func (d *Draft) Columns() (category string, text []string) {
	return d.catalog.CategoryColumn, d.catalog.TextColumns
}

func (d *Draft) chooseText(items *table.Table, names []string, id, category *table.Column) error {
	if names == nil {
		if d.text = items.GuessText(id, category); category != nil && !slices.Contains(d.text, category) {
			d.text = append(d.text, category)
		}
	}
	for _, name := range names {
		column, err := items.Find(name)
		if err != nil {
			return items.Errorf("text_columns: %w", err)
		}
		d.text = append(d.text, column)
	}
	for _, column := range d.text {
		d.catalog.TextColumns = append(d.catalog.TextColumns, column.Name)
	}
	return nil
}

// rowNumbers are the ids of a table that has none.
func rowNumbers(items *table.Table) *table.Column {
	ids := &table.Column{Name: "row"}
	for taken, _ := items.Find(ids.Name); taken != nil; taken, _ = items.Find(ids.Name) {
		ids.Name += " number"
	}
	for row := range items.Len() {
		ids.Cells.Add(strconv.Itoa(row))
	}
	return ids
}

func (c *catalog) takeItems(ctx context.Context, items *table.Table, id, category *table.Column) error {
	typed := &table.Table{Columns: slices.Clone(items.Columns)}
	if id == nil {
		id = rowNumbers(items)
		typed.Columns = slices.Insert(typed.Columns, 0, id)
		c.Notes = append(c.Notes, items.Source+": there is no id column, so the items are numbered from 0")
	}
	doubts := make([]string, len(typed.Columns))
	err := cpu.For(ctx, cpu.Workers(), int64(len(typed.Columns)), func(_ int, i int64) error {
		if column := typed.Columns[i]; column == id || column == category && column.Kind == table.Untyped { // 1,2 may be two categories
			typed.Columns[i] = column.AsIDs()
		} else {
			typed.Columns[i] = column.Typed()
			doubts[i] = items.Doubt(column, typed.Columns[i])
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.Notes = append(c.Notes, slices.DeleteFunc(doubts, func(doubt string) bool { return doubt == "" })...)
	for row := range items.Len() {
		if id.Cells.At(row) == "" {
			return items.Errorf("%s has no id in the column %s", items.Place(row), table.Quote(id.Name))
		}
	}
	if c.IDColumn = id.Name; category != nil {
		c.CategoryColumn = category.Name
	}
	var repeats []string
	count := 0
	err = c.setItems(typed, func(first, again int) {
		if count++; count <= 5 {
			repeats = append(repeats, fmt.Sprintf("%s on %s and %s", table.Quote(id.Cells.At(first)), items.Place(first), items.Place(again)))
		}
	})
	if count > len(repeats) {
		repeats = append(repeats, fmt.Sprintf("and %d more", count-len(repeats)))
	}
	if count > 0 {
		return items.Errorf("the column %s has duplicate ids: %s", table.Quote(id.Name), strings.Join(repeats, "; "))
	}
	if err == nil && c.categories != nil && c.categories.seemListed() {
		c.Notes = append(c.Notes, fmt.Sprintf("%s: %s is split at %q; if its commas or semicolons divide categories, set category_separator",
			items.Source, table.Quote(c.CategoryColumn), c.CategorySeparator))
	}
	return err
}
