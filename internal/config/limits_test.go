package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// numbered repeats a format for each number below n.
func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestAConfigPastALimitIsRefusedInFewWords(t *testing.T) {
	t.Setenv("LONG", strings.Repeat("x", 100_000))
	const subscriber = "  s%d: {target: 'sqlite://a.db', rules: *rules}\n"
	for _, c := range []struct{ text, want string }{
		{base + "include: [" + strings.Repeat("a,", 600_000) + "]", "split it with include"},
		{base + "include: /dev/zero", "larger than 32 MiB"},
		{base + "feed_tls: {ca: /dev/zero}", "larger than 32 MiB"},
		{base + "  a: {rules: &rules [&r {entity: student, columns: {" + numbered(400,
			"c%d: id,") + "}}" + strings.Repeat(", *r", 399) + "]}\n" +
			numbered(400, subscriber), "use fewer aliases"},
		{base + "  a: {rules: &rules {description: " + strings.Repeat("x", 1<<20) + "}}\n" + numbered(40, subscriber),
			"expands to more than 32 MiB"},
		{base + strings.Repeat("      - entity: student\n", 10_000), "subscribers.east.rules: has more than 10000 items"},
		{base + "listen: " + strings.Repeat("${LONG}", 100_000), "listen: is longer than 1 MiB"},
		{base + strings.Repeat("k", 256) + ": 1", "more than 255 bytes"},
		{base + numbered(5000, "key%d: 1\n"), "and more; fix these first"},
		{base + numbered(5000, "      - entity: ghost%d\n"), "and more; fix these first"},
		{base + "      - entity: " + strings.Repeat("林", 100_000), "use a name from hub.entities"},
		{base + "listen: '" + strings.Repeat("${a:-$${", 100_000) + "'", "needs a host and a port"},
	} {
		_, err := load(t, c.text)
		require.ErrorContains(t, err, c.want)
		assert.Less(t, len(err.Error()), 20_000, c.want)
	}
}

func TestALargeSiteFits(t *testing.T) {
	f := mustLoad(t, base+"include: more.yaml", "more.yaml", "hub:\n  entities:\n"+numbered(530, "    t%d: {table: t%[1]d}\n")+
		"  grants:\n    all: {token: 0123456789abcdef, entities: &all ["+numbered(530, "t%d,")+"]}\n"+
		numbered(1000, "    g%d: {token: 0123456789abcdef%[1]d, entities: *all}\n")+
		"subscribers:\n  all: {target: 'sqlite://a.db', rules: &rules ["+numbered(50, "{entity: t%d},")+"]}\n"+
		numbered(1000, "  s%d: {target: 'sqlite://%[1]d.db', rules: *rules}\n"))
	assert.Len(t, f.Hub.Grants[1000].Entities, 530)
	assert.Len(t, f.Subscribers[1001].Rules, 50)
}
