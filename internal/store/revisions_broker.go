package store

import (
	"cmp"
	"context"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
)

// keepBrokerHashes leaves the next revision with the hashes of its own grants, taken from the latest where it has none.
func keepBrokerHashes(next *Revision, latest Revision) {
	if next.Hub == nil {
		return
	}
	kept := map[config.Secret]string{}
	for _, g := range next.Hub.Grants {
		hash := cmp.Or(next.BrokerHashes[g.Token], latest.BrokerHashes[g.Token])
		if hash != "" {
			kept[g.Token] = hash
		}
	}
	next.BrokerHashes = kept
}

// Version returns a text that changes whenever a site of the installation is added, revised or removed.
func (in Installation) Version(ctx context.Context) (string, error) {
	row, err := queryOne[struct{ Version string }](ctx, in.pool, `
		SELECT coalesce(string_agg(uid || ':' || revision, ' ' ORDER BY name), '') FROM tidings_store.site WHERE installation = $1`,
		in.Name)
	if pgdb.Code(err) == "42P01" { // the table is undefined: the store is not made yet, or went with its last site
		return "", nil
	}
	return row.Version, in.wrap(err)
}
