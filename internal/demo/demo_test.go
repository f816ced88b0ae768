package demo

import (
	"database/sql"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDemoEndsInStepAndLeavesNothing(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	err := Run(t.Context(), &out, time.Second)
	require.NoError(t, err, out.String())

	assert.Contains(t, out.String(), "Every target matches the source.")
	assert.Regexp(t, `revision 2 by tidings: .*hotline`, out.String())
	assert.Regexp(t, `1 \| .+ \| 028-86000001`, out.String())
	assert.NotContains(t, out.String(), " 0 rows match")
	assert.Regexp(t, `Console +http://\S+ +\(name admin, password \S{12,}\)`, out.String())
	assert.Regexp(t, `school +board +4 rows match`, out.String(), "the scheduled notice and the three merged ones")

	config := regexp.MustCompile(`Config +(.+)`).FindStringSubmatch(out.String())
	require.NotNil(t, config)
	assert.NoDirExists(t, filepath.Dir(config[1]))
}

func TestComparisonFindsEachKindOfDifference(t *testing.T) {
	t.Parallel()
	db, err := sql.Open("sqlite", ":memory:")
	require.NoError(t, err)
	defer func() { assert.NoError(t, db.Close()) }()
	want, err := read(t.Context(), db, `VALUES (1, 'same'), (2, 'missing'), (3, NULL)`)
	require.NoError(t, err)
	got, err := read(t.Context(), db, `VALUES (1, 'same'), (3, ''), (4, 'extra' || char(27))`)
	require.NoError(t, err)
	assert.Equal(t, "added: 4 | extra ; changed: 3 | ; removed: 2 | missing", summary(want, got))
	assert.Empty(t, summary(want, want))
}
