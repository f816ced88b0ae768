package rule_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
)

func TestEachProblemHasItsOwnLine(t *testing.T) {
	t.Parallel()
	name := filepath.Join(t.TempDir(), "tidings.yaml")
	require.NoError(t, os.WriteFile(name, []byte(`subscribers:
  s:
    feed: http://127.0.0.1:1
    token: t
    target: postgres://127.0.0.1:1/db
    rules:
      - entity: student
        where: grade
        columns:
          no: id
          label: mask(name，1，1)
          year: null
          extra: id
        delete: soft
        deleted:
          label: name
`), 0o600))
	file, err := config.Load(name)
	require.NoError(t, err)
	_, err = rule.Compile(file.Subscribers[0].Rules[0], student, pupil)
	require.Error(t, err)

	problems := rule.Locate(file, "subscribers.s.rules[0]", err)
	var places []string
	for _, problem := range problems {
		place, _, _ := strings.Cut(strings.TrimPrefix(problem, name+":"), ": rule for")
		places = append(places, strings.Replace(place, "subscribers.s.rules[0].", "", 1))
	}
	require.Equal(t, []string{"8: where", "11: columns.label", "12: columns.year", "13: columns.extra", "16: deleted.label"}, places)
	assert.Contains(t, problems[1], "， is a full-width character")
}
