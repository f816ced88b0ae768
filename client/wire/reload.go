package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
)

// EventSeq is an event's sequence number in its hub: events are ordered by batch, and then within the batch.
type EventSeq int64

// eventIndexBits is the number of low bits that count the events within a batch.
const eventIndexBits = 24

// EventSeqOf returns the sequence number of a batch's nth event, counting from 1.
func EventSeqOf(batch int64, n int) EventSeq { return EventSeq(batch<<eventIndexBits + int64(n)) }

// EventSeqAfter returns a sequence number between a batch's events and those of the next.
func EventSeqAfter(batch int64) EventSeq { return EventSeqOf(batch+1, 0) }

// PendingEvents reports whether a load has yet to send events from before its start, and after which sequence number.
func (l Load) PendingEvents() (after EventSeq, pending bool) {
	seq, err := strconv.ParseInt(l.Key, 10, 64)
	return EventSeq(seq), err == nil
}

// WithPendingEvents returns the load with the events after a sequence number still to be sent.
func (l Load) WithPendingEvents(after EventSeq) Load {
	l.Key = strconv.FormatInt(int64(after), 10)
	return l
}

// EventPosition returns the sequence number up to which a consumer at this cursor is sure to have every event.
func (c Cursor) EventPosition() EventSeq {
	position := EventSeqAfter(c.Passed())
	if c.Load == nil {
		return position
	}
	if after, pending := c.Load.PendingEvents(); pending {
		return min(position, after)
	}
	if c.Load.Since >= 0 {
		return min(position, EventSeqAfter(c.Load.Since))
	}
	return position
}

// AsksReload reports whether the cursor came from Reload.
func (c Cursor) AsksReload() bool { return c.Load != nil && c.Load.Order == "" }

// Reload returns a cursor that starts a load and keeps the given cursor's position among events, even if the hub
// no longer accepts the given one. It returns the empty cursor for text that is no cursor.
func Reload(cursor string) string {
	c, err := ParseCursor(cursor)
	if err != nil {
		return ""
	}
	load := Load{Since: -1}
	if position := c.EventPosition(); position < EventSeqAfter(c.Passed()) {
		load = load.WithPendingEvents(position)
	}
	c.Load = &load
	return c.String()
}

// Restart returns the cursor to continue with after ErrGone: Reload's result, or the empty cursor
// if it was that result that the hub refused.
func Restart(refused string) string {
	next := Reload(refused)
	if next == refused {
		return ""
	}
	return next
}

// LoadOrder returns the Order of a load that takes entities in the order given.
func LoadOrder(entities []string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", entities))
	return hex.EncodeToString(sum[:4])
}
