package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// Join moves an applied site into its installation, if it is in another. Its audit trail and the accounts that saw it come
// along. Nobody gains a right: the accounts of each side are limited to the sites that they had.
func (s Site) Join(ctx context.Context) error {
	to := s.Parent().Name
	return s.wrap(pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		from, err := queryOne[struct{ Name string }](ctx, tx,
			`SELECT installation FROM tidings_store.site WHERE name = $1 AND installation <> $2 FOR NO KEY UPDATE`, s.Name, to)
		if errors.Is(err, wire.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		return moveSite(ctx, tx, s.Name, from.Name, to)
	}))
}

func moveSite(ctx context.Context, tx pgx.Tx, site, from, to string) error {
	if _, err := tx.Exec(ctx, `LOCK TABLE tidings_store.account IN EXCLUSIVE MODE`); err != nil {
		return err
	}
	present, err := queryOne[struct{ Sites []string }](ctx, tx,
		`SELECT ARRAY(SELECT name FROM tidings_store.site WHERE installation = $1 ORDER BY name)`, to)
	if err != nil {
		return err
	}
	const logins = `SELECT ` + accountColumns + `, hash FROM tidings_store.account WHERE installation = $1 ORDER BY name`
	residents, err := queryAll[login](ctx, tx, logins, to)
	if err != nil {
		return err
	}
	arrivals, err := queryAll[login](ctx, tx, logins, from)
	if err != nil {
		return err
	}
	arrivals = slices.DeleteFunc(arrivals, func(l login) bool { return !l.Sees(site) })

	var b pgx.Batch
	b.Queue(revokeSite, site)
	for _, l := range joinLogins(residents, present.Sites, arrivals, site) {
		b.Queue(insertAccount+` ON CONFLICT (installation, name) DO UPDATE SET limited = excluded.limited, tasks = excluded.tasks`,
			to, l.Name, l.Admin, l.Contents, string(l.Scope), l.Limited, l.Tasks, l.Hash)
	}
	b.Queue(`UPDATE tidings_store.site SET installation = $2 WHERE name = $1`, site, to)
	b.Queue(`
		UPDATE tidings_store.action SET installation = $3
		WHERE installation = $2 AND (task = $1 OR NOT EXISTS (SELECT FROM tidings_store.site WHERE installation = $2))`, site, from, to)
	forgetInstallation(&b, from)
	return tx.SendBatch(ctx, &b).Close()
}

// login is an account with its password's hash.
type login struct {
	Account
	Hash string
}

// sameAs reports whether two logins are copies of one. A hash is salted, so equal passwords are not enough.
func (l login) sameAs(other login) bool {
	return l.Hash == other.Hash && l.Admin == other.Admin && l.Contents == other.Contents && l.Scope == other.Scope
}

// joinLogins returns an installation's logins once a site has arrived with its own. An arrival whose name is taken may be another
// person, so it becomes NAME@SITE.
func joinLogins(residents []login, sites []string, arrivals []login, site string) []login {
	var all []login
	for _, l := range residents {
		isArrival := slices.ContainsFunc(arrivals, l.sameAs) // it came earlier, with another site
		switch {
		case isArrival && l.Limited:
			l.Tasks = append(l.Tasks, site)
		case !isArrival && !l.Limited:
			l.Limited = true
			l.Tasks = sites
		}
		all = append(all, l)
	}
	for _, l := range arrivals {
		if slices.ContainsFunc(residents, l.sameAs) {
			continue
		}
		l.Name = freeName(all, l.Name, site)
		l.Limited = l.Limited || len(sites) > 0
		l.Tasks = nil
		if l.Limited {
			l.Tasks = []string{site}
		}
		all = append(all, l)
	}
	return all
}

// maxAccountName is in characters.
const maxAccountName = 60

// freeName returns a name that no login has, and with which one can sign in.
func freeName(logins []login, name, site string) string {
	qualified := []rune(name + "@" + notInName.ReplaceAllString(site, "-"))
	qualified = qualified[:min(len(qualified), maxAccountName-4)]
	for n := 1; slices.ContainsFunc(logins, func(l login) bool { return l.Name == name }); n++ {
		name = string(qualified)
		if n > 1 {
			name += fmt.Sprintf("-%d", n)
		}
	}
	return name
}

var notInName = regexp.MustCompile(`[^\pL\pN_.-]`)
