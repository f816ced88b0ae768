package wire

import "strconv"

// Turn orders a hub's events: by batch, and then as the batch took them.
type Turn int64

const turnBits = 24

// TurnOf returns the turn of a batch's nth event, counting from 1.
func TurnOf(batch int64, n int) Turn { return Turn(batch<<turnBits + int64(n)) }

// TurnAfter returns a turn between a batch's events and those of the next.
func TurnAfter(batch int64) Turn { return TurnOf(batch+1, 0) }

// Owed reports whether a load has yet to send the events from before its start, and those after which turn.
func (l Load) Owed() (after Turn, owed bool) {
	turn, err := strconv.ParseInt(l.Key, 10, 64)
	return Turn(turn), err == nil
}

// Owing returns the load with the events after a turn still to be sent.
func (l Load) Owing(after Turn) Load {
	l.Key = strconv.FormatInt(int64(after), 10)
	return l
}

// EventPlace returns the turn up to which the cursor's holder is sure to have every event.
func (c Cursor) EventPlace() Turn {
	place := TurnAfter(c.Passed())
	if c.Load == nil {
		return place
	}
	if after, owed := c.Load.Owed(); owed {
		return min(place, after)
	}
	if c.Load.Since >= 0 {
		return min(place, TurnAfter(c.Load.Since))
	}
	return place
}

// AsksReload reports whether the cursor came from Reload.
func (c Cursor) AsksReload() bool { return c.Load != nil && c.Load.Order == "" }

// Reload returns the cursor that starts a load and keeps another's place among events, whether or not the hub
// still accepts that one. It returns the empty cursor for text that is no cursor.
func Reload(cursor string) string {
	c, err := ParseCursor(cursor)
	if err != nil {
		return ""
	}
	load := Load{Since: -1}
	if place := c.EventPlace(); place < TurnAfter(c.Passed()) {
		load = load.Owing(place)
	}
	c.Load = &load
	return c.String()
}

// Restart returns the cursor to go on with after ErrGone. It is Reload's, unless that is the one that was refused.
func Restart(refused string) string {
	next := Reload(refused)
	if next == refused {
		return ""
	}
	return next
}
