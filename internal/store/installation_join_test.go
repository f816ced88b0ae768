package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/store"
)

func TestReleasedAccountsGainNothingByAJoinAndOutliveASite(t *testing.T) {
	s, db := open(t)
	ctx := t.Context()
	scripts, err := s.Plan(ctx)
	require.NoError(t, err)
	db.Exec(scripts[0] + `;
		INSERT INTO tidings_store.site (name, uid, revision, subscribers) VALUES ('a', 'ua', 1, '{}'), ('b', 'ub', 1, '{}');
		INSERT INTO tidings_store.account
		VALUES ('a', 'ada', true, true, '', 'h1'), ('b', 'ada', true, true, '', 'h2'), ('b', 'vi', false, false, '51', 'h3');
		INSERT INTO tidings_store.session VALUES ('token', 'a', 'ada', now() + interval '1 hour');
		INSERT INTO tidings_store.audit (site, actor, address, action, object) VALUES ('b', 'vi', '', 'sign in', '')`)
	require.NoError(t, s.Migrate(ctx))
	in := store.Installation{Store: s, Name: "a"}
	uid, err := in.UID(ctx)
	require.NoError(t, err)
	require.Equal(t, "ua", uid, "it names the session's cookie")
	user, err := in.Sessions().Account(ctx, []byte("token"))
	require.NoError(t, err)
	require.Equal(t, store.Account{Name: "ada", Admin: true, Contents: true, Tasks: []string{}}, user)

	const accounts = `SELECT installation, name, hash, scope, limited::text, tasks::text FROM tidings_store.account ORDER BY hash`
	b := store.Site{Store: s, Name: "b", Installation: "a"}
	require.NoError(t, b.Join(ctx))
	require.Equal(t, "a|ada|h1||true|{a}\na|ada@b|h2||true|{b}\na|vi|h3|51|true|{b}", db.Text(accounts))

	require.NoError(t, b.Remove(ctx))
	require.NoError(t, store.Site{Store: s, Name: "a"}.RemoveKeepingInstallation(ctx))
	require.Equal(t, "a|ada|h1||true|{}\na|ada@b|h2||true|{}\na|vi|h3|51|true|{}", db.Text(accounts))
	trail, err := in.AuditTrail().List(ctx, 99, 9)
	require.NoError(t, err)
	require.Len(t, trail, 1)
	require.Equal(t, "b", trail[0].Task)
}
