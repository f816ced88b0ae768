package postgres

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestBetweenCoversExactlyWhatEndedMeanwhile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := xidSnapshot{End: rapid.Uint64Range(1, 20).Draw(t, "from")}
		to := xidSnapshot{End: rapid.Uint64Range(from.End, 30).Draw(t, "to")}
		for xid := uint64(1); xid < to.End; xid++ {
			if xid < from.End && rapid.Bool().Draw(t, "was open") {
				from.Open = append(from.Open, xid)
			}
			if !from.ended(xid) && rapid.Bool().Draw(t, "is open") {
				to.Open = append(to.Open, xid)
			}
		}
		start := rapid.Uint64Range(0, 30).Draw(t, "start")
		var want, got []uint64
		for xid := start; xid < 40; xid++ {
			if to.ended(xid) && !from.ended(xid) {
				want = append(want, xid)
			}
		}
		s := between(from, to, start, 7)
		for i, first := range s.firsts {
			for xid := first; xid < s.ends[i]; xid++ {
				got = append(got, xid)
			}
		}
		assert.Equal(t, want, got)
		assert.Equal(t, slices.Contains(want, start), s.afterID == 7)
	})
}
