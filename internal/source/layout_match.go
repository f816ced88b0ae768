package source

import "slices"

// Match says where a column comes from. Its indexes are into the earlier layout's Columns, and -1 for none.
type Match struct {
	Was   int  // none for a new column
	Maybe int  // another column that it may have been instead, where the engine does not tell
	Guess bool // a rename looks the same as dropping the last column and adding one
}

// Match returns the origin of each column of a later layout. Within one table the engine's numbers decide. Otherwise
// names do, and for an engine without numbers a new name in the place and with the type of a lost one is a rename.
func (l Layout) Match(now Layout) []Match {
	matches := make([]Match, len(now.Columns))
	numbered := l.sharesNumbers(now)
	for i, c := range now.Columns {
		matches[i] = Match{Was: l.Index(c.Name), Maybe: -1}
		if numbered {
			matches[i].Was = l.indexOfNumber(c.Number)
		}
	}
	if l.Table != "" || now.Table != "" {
		return matches
	}
	if l.typesStayed(now) && l.namesChangedType(now) { // the names have moved, and the columns have not
		for i := range matches {
			matches[i] = Match{Was: -1, Maybe: matches[i].Was}
			if i < len(l.Columns) {
				matches[i].Was = i
			}
			if matches[i].Maybe == i {
				matches[i].Maybe = -1
			}
		}
		return matches
	}
	l.findAlternatives(now, matches)
	l.findRenames(now, matches)
	l.findReadded(now, matches)
	return matches
}

func sameType(a, b LayoutColumn) bool { return a.Type == b.Type }

// typesStayed reports whether each earlier place still has a column of its type.
func (l Layout) typesStayed(now Layout) bool {
	return len(now.Columns) >= len(l.Columns) && slices.EqualFunc(l.Columns, now.Columns[:len(l.Columns)], sameType)
}

// namesChangedType reports whether a name now stands in another earlier place, which has another type.
func (l Layout) namesChangedType(now Layout) bool {
	return slices.ContainsFunc(now.Columns[:len(l.Columns)], func(c LayoutColumn) bool {
		at := l.Index(c.Name)
		return at >= 0 && !sameType(l.Columns[at], c)
	})
}

func (l Layout) indexOfNumber(number int) int {
	return slices.IndexFunc(l.Columns, func(c LayoutColumn) bool { return c.Number == number })
}

// sharesNumbers reports whether two layouts are of one table. A restored dump may give a table its old id, but closes
// the gaps between the numbers, which the table itself never does.
func (l Layout) sharesNumbers(now Layout) bool {
	if l.Table == "" || l.Table != now.Table || len(l.Columns) == 0 {
		return false
	}
	last := l.Columns[len(l.Columns)-1].Number
	return !slices.ContainsFunc(now.Columns, func(c LayoutColumn) bool { return c.Number < last && l.indexOfNumber(c.Number) < 0 })
}

// findAlternatives notes what each column was if names have moved while the columns stayed: a swap, or a chain of renames.
// It expects the matches by name.
func (l Layout) findAlternatives(now Layout, matches []Match) {
	var kept []int // the earlier columns whose names remain, in their new order
	for _, m := range matches {
		if m.Was >= 0 {
			kept = append(kept, m.Was)
		}
	}
	onlyAdded := len(kept) == len(l.Columns) && slices.IsSorted(kept)
	typesStayed := l.typesStayed(now)
	places := slices.Sorted(slices.Values(kept))
	for i, m := range matches {
		other := -1
		switch {
		case m.Was < 0 && i < len(l.Columns), typesStayed && !onlyAdded && i < len(l.Columns):
			other = i
		case m.Was >= 0:
			other = places[slices.Index(kept, m.Was)]
		}
		if other >= 0 && other != m.Was && sameType(l.Columns[other], now.Columns[i]) {
			matches[i].Maybe = other
		}
	}
}

// findRenames pairs each new name with the lost one that followed the same column, if their types agree.
func (l Layout) findRenames(now Layout, matches []Match) {
	lost := func(at int) bool { return at < len(l.Columns) && now.Index(l.Columns[at].Name) < 0 }
	next := 0 // the earlier column that would stand here
	for i, c := range now.Columns {
		if matches[i].Was >= 0 {
			next = matches[i].Was + 1
			continue
		}
		end := next
		for lost(end) {
			end++
		}
		guess := end == len(l.Columns) || now.Index(l.Columns[end].Name) < i
		if !lost(next) || !mayBeRenamed(l.Columns[next], c, guess) {
			next = len(l.Columns)
			continue
		}
		matches[i].Was = next
		matches[i].Guess = guess
		if matches[i].Maybe == next {
			matches[i].Maybe = -1
		}
		next++
	}
}

// widenings lists MySQL's types of each kind, the narrowest first.
var widenings = [][]string{
	{"tinyint", "smallint", "mediumint", "int", "bigint"},
	{"char", "varchar", "text", "mediumtext", "longtext"},
}

// mayBeRenamed allows for a column that was widened too, unless it stands at the end, where a new one would.
func mayBeRenamed(was, now LayoutColumn, atEnd bool) bool {
	widened := slices.ContainsFunc(widenings, func(types []string) bool {
		from := slices.Index(types, was.Type)
		return from >= 0 && slices.Index(types, now.Type) > from
	})
	return sameType(was, now) || widened && !atEnd
}

// findReadded takes a column that has moved to the end and has another type for one that was dropped and added again.
func (l Layout) findReadded(now Layout, matches []Match) {
	for i, m := range matches {
		if m.Was < 0 || l.Columns[m.Was].Type == now.Columns[i].Type {
			continue
		}
		overtaken := slices.ContainsFunc(matches[:i], func(earlier Match) bool { return earlier.Was > m.Was })
		last := !slices.ContainsFunc(matches[i+1:], func(later Match) bool { return later.Was >= 0 })
		if overtaken && last {
			matches[i].Was = -1
		}
	}
}
