package store

import (
	"context"
)

// Via says how a revision was made. It is empty in a revision of an earlier release.
type Via string

// The ways to make a revision.
const (
	ViaFile    Via = "file"
	ViaConsole Via = "console"
	ViaAmended Via = "amended" // the revision before it with one change, such as a promotion or a revocation
)

// Authorship says who saved a revision.
type Authorship struct {
	Number    int
	Author    string
	IsAccount bool // a console account has the author's name
}

// Authors returns who saved each revision after a number, newest first. It works on a store of any format.
func (h Revisions) Authors(ctx context.Context, after int) ([]Authorship, error) {
	all, err := queryAll[Authorship](ctx, h.pool, `
		SELECT number, author, EXISTS (SELECT FROM tidings_store.account a WHERE a.name = r.author)
		FROM tidings_store.revision r WHERE site = $1 AND number > $2 ORDER BY number DESC`, h.site, after)
	return all, h.wrap(err)
}

// Get returns any revision, or wire.ErrNotFound. With ErrNoKey it returns the outline.
func (h Revisions) Get(ctx context.Context, number int64) (Revision, error) {
	row, err := queryOne[struct{ Body []byte }](ctx, h.pool,
		`SELECT body FROM tidings_store.revision WHERE site = $1 AND number = $2::bigint`, h.site, number)
	if err != nil {
		return Revision{}, h.wrap(err)
	}
	rev, err := h.store.decodeRevision(int(number), row.Body)
	return rev, h.wrap(err)
}
