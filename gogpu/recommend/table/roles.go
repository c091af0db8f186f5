package table

import (
	"regexp"
	"slices"
	"strings"
)

// Role is what a column is for, and the folded names by which it is known, in tiers from the surest.
type Role struct {
	Noun, Option string
	tiers        [][]string
}

func role(noun, option string, tiers ...string) Role {
	r := Role{Noun: noun, Option: option}
	for _, tier := range tiers {
		r.tiers = append(r.tiers, strings.Fields(tier))
	}
	return r
}

// The roles of a catalogue's columns, and then those of interactions.
var (
	ID       = role("id", "id_column", "id", "itemid productid movieid", "sku asin isbn isbn13 uuid uid key")
	Category = role("category", "category_column", "category categories", "genre genres", "categorypath categoryname productcategory department topic topics", "tags")
	Title    = role("text", "text_columns", "title name headline productname itemname producttitle movietitle")
	Prose    = role("text", "text_columns", "description text summary overview plot synopsis abstract body bodyhtml content tagline subtitle blurb desc")

	User   = role("user", "user_column", "userid user", "customerid customer visitorid memberid accountid username uid", "sessionid")
	Item   = role("item", "item_column", "itemid item", "productid product movieid movie sku asin isbn iid")
	Rating = role("rating", "rating_column", "rating", "stars score")
	Time   = role("time", "time_column", "timestamp", "datetime createdat eventtime", "date", "time")
)

func isHeading(name string) bool {
	if len(name) > 40 {
		return false
	}
	return slices.ContainsFunc([]Role{ID, Category, Title, Prose, User, Item}, func(r Role) bool { return r.tier(name) >= 0 })
}

func (r Role) tier(name string) int {
	name = Fold(name)
	return slices.IndexFunc(r.tiers, func(names []string) bool { return slices.Contains(names, name) })
}

func (t *Table) where(keep func(*Column) bool) (found []*Column) {
	for _, c := range t.Columns {
		if keep(c) {
			found = append(found, c)
		}
	}
	return found
}

// Choose returns the column that was named, or nil for the name "". Without a name it guesses, and nil means that
// no column looks right.
func (t *Table) Choose(r Role, name *string) (*Column, error) {
	if name != nil && *name == "" {
		return nil, nil
	} else if name != nil {
		c, err := t.Find(*name)
		if err != nil {
			return nil, t.Errorf("%s: %w", r.Option, err)
		}
		return c, nil
	}
	for tier := range r.tiers {
		if found := t.where(func(c *Column) bool { return r.tier(c.Name) == tier }); len(found) > 0 {
			return t.only(r, found)
		}
	}
	return nil, nil
}

func (t *Table) only(r Role, found []*Column) (*Column, error) {
	if len(found) > 1 {
		return nil, t.Errorf("any of %s could be the %s column: choose one with %s", Names(found), r.Noun, r.Option)
	}
	return found[0], nil
}

// idName matches bookId, book_id and BOOK ID, but not paid.
var idName = regexp.MustCompile(`(?:\p{Ll}I[dD]|[\s_.-](?i:id))$`)

// ChooseID is Choose, which also takes a name such as book_id. Among several, the first column wins.
func (t *Table) ChooseID(name *string) (*Column, error) {
	if name != nil || len(t.where(func(c *Column) bool { return ID.tier(c.Name) == 0 })) > 0 {
		return t.Choose(ID, name)
	}
	found := t.where(func(c *Column) bool { return ID.tier(c.Name) > 0 || idName.MatchString(c.Name) })
	if len(found) == 0 {
		return nil, nil
	} else if found[0] == t.Columns[0] && (len(found) == 1 || found[0].distinct()) {
		return found[0], nil
	}
	if unique := slices.DeleteFunc(slices.Clone(found), func(c *Column) bool { return !c.distinct() }); len(unique) > 0 {
		found = unique
	}
	return t.only(ID, found)
}

var eventIDs = strings.Fields("orderid eventid transactionid reviewid ratingid")

// ChooseItem is Choose for the items of interactions, where the catalogue's ids are in the column named `ids`.
// A column named id may only number the events, so it ties with such as book_id.
func (t *Table) ChooseItem(name *string, ids string, user *Column) (*Column, error) {
	same, _ := t.Find(ids)
	if name == nil && same != nil && ID.tier(ids) != 0 {
		return same, nil
	}
	if item, err := t.Choose(Item, name); item != nil || err != nil || name != nil {
		return item, err
	}
	found := t.where(func(c *Column) bool {
		return c != user && User.tier(c.Name) < 0 && !slices.Contains(eventIDs, Fold(c.Name)) && idName.MatchString(c.Name)
	})
	if same != nil {
		found = append(found, same)
	}
	if len(found) == 0 {
		return nil, nil
	}
	return t.only(Item, found)
}

func (c *Column) distinct() bool {
	distinct := true
	NewFinder(&c.Cells, func(int, int) { distinct = false })
	return distinct
}

// GuessText returns titles and then descriptions, which are known by their names or else by their length. Without
// either, it returns all columns that hold words. The others are not among them.
func (t *Table) GuessText(others ...*Column) []*Column {
	known := func(r Role) []*Column {
		return t.where(func(c *Column) bool {
			words := strings.FieldsFunc(strings.ToLower(c.Name), func(r rune) bool { return r == ' ' || r == '_' })
			suffix := len(words) > 1 && r.tier(words[len(words)-1]) >= 0 && slices.Contains([]string{"title", "description", "summary"}, words[len(words)-1])
			return (r.tier(c.Name) >= 0 || suffix) && len(c.Cells.Bytes) > 0
		})
	}
	titles, prose := known(Title), known(Prose)
	if prose == nil {
		least := 0
		if titles != nil {
			least = proseSpaces
		}
		prose = t.where(func(c *Column) bool {
			return !slices.Contains(others, c) && !slices.Contains(titles, c) && c.wordy(least)
		})
	}
	return append(titles, prose...)
}

// proseSpaces tells a sentence from a name.
const proseSpaces = 7

var word = regexp.MustCompile(`\pL\pL`)

// wordy reports whether most cells hold words, with at least some spaces.
func (c *Column) wordy(spaces int) bool {
	words, cells := 0, 0
	for row := 0; row < c.Cells.Len() && cells < 200; row++ {
		if cell := c.Cells.At(row); cell != "" {
			_, truth := asBool(cell)
			if cells++; word.MatchString(cell) && !truth && !strings.Contains(cell, "://") && strings.Count(cell, " ") >= spaces {
				words++
			}
		}
	}
	return 2*words > cells
}
