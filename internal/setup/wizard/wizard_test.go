package wizard

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
)

func TestDriversReadAnyCharacterBack(t *testing.T) {
	const odd = ` p@:/?#%41&=+\"'${X}密 `
	c := Connection{Engine: "postgres", Host: "::1", Port: "5", Database: "d" + odd, User: "u" + odd, TLS: TLSOff}
	address, err := c.URL(odd, "")
	require.NoError(t, err)
	assert.Equal(t, c, ConnectionOf(address))
	pg, err := pgconn.ParseConfig(string(address))
	require.NoError(t, err)
	assert.Equal(t, []string{c.Host, c.Database, c.User, odd}, []string{pg.Host, pg.Database, pg.User, pg.Password})

	c.Engine = "mysql"
	address, err = c.URL(odd, "")
	require.NoError(t, err)
	my, err := mysqldb.Config(address)
	require.NoError(t, err)
	assert.Equal(t, []string{"[::1]:5", c.Database, c.User, odd}, []string{my.Addr, my.DBName, my.User, my.Passwd})
}

func TestASavedPasswordGoesNowhereElse(t *testing.T) {
	const old = "postgres://ada:secret@db:5432/a?sslmode=require"
	for name, c := range map[string]struct {
		change func(*Connection)
		want   config.URL
		err    error
	}{
		"nothing":   {change: func(*Connection) {}, want: old},
		"database":  {change: func(c *Connection) { c.Database = "b" }, want: "postgres://ada:secret@db:5432/b?sslmode=require"},
		"host":      {change: func(c *Connection) { c.Host = "other" }, err: ErrRetype},
		"user":      {change: func(c *Connection) { c.User = "bob" }, err: ErrRetype},
		"TLS":       {change: func(c *Connection) { c.TLS = TLSOff }, err: ErrRetype},
		"a path":    {change: func(c *Connection) { c.Host = "/some/folder" }, err: ErrHost},
		"two hosts": {change: func(c *Connection) { c.Host = "a,b" }, err: ErrHost},
		"port":      {change: func(c *Connection) { c.Port = "65536" }, err: ErrPort},
		"engine":    {change: func(c *Connection) { c.Engine = "sqlite" }, err: ErrEngine},
	} {
		fields := ConnectionOf(old)
		c.change(&fields)
		address, err := fields.URL("", old)
		assert.ErrorIs(t, err, c.err, name)
		assert.Equal(t, string(c.want), string(address), name)
	}
}

func TestADraftUndoesNoLaterRevision(t *testing.T) {
	defs := func(rules ...config.Rule) config.Definitions {
		hub := &config.Hub{Name: "shop"}
		for _, r := range rules {
			hub.Entities = append(hub.Entities, config.Entity{Name: r.Entity, Table: r.Entity})
		}
		return config.Definitions{Hub: hub, Subscribers: []config.Subscriber{{Name: "copy", Rules: rules}}}
	}
	plain := func(entity string) config.Rule { return config.Rule{Entity: entity} }
	mapped := func(entity, value string) config.Rule {
		return config.Rule{Entity: entity, Columns: []config.Column{{Name: "name", Value: value}}}
	}
	base := defs(plain("theirs"), plain("both"), plain("dropped"))
	draft := defs(plain("theirs"), mapped("both", "name"), plain("added"))
	applied := defs(mapped("theirs", "mask(name)"), mapped("both", "mask(name)"), plain("dropped"))

	merged, overtaken := merge(base, draft, applied)
	assert.Equal(t, defs(mapped("theirs", "mask(name)"), mapped("both", "mask(name)"), plain("added")), merged)
	assert.Equal(t, []string{"copy: both"}, overtaken)
}

func TestLooksPersonal(t *testing.T) {
	for _, name := range []string{"password_hash", "homePhone", "EMAIL", "id_card", "phone2", "身份证号", "SFZH"} {
		assert.True(t, looksPersonal(name), name)
	}
	for _, name := range []string{"id", "hotel", "mailing_list_id", "title", "card_id"} {
		assert.False(t, looksPersonal(name), name)
	}
}
