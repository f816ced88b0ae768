package postgres

import (
	"testing"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestASmallTableIsCountedBeforeItIsAnalysed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
	testenv.Until(t, "the estimate is 3 rows", func() bool {
		r.DB.Exec("SELECT FROM t") // a session reports its counters when a transaction ends, at most once a second
		r.Describe(config.Entity{Name: "t"})
		return r.Entity("t").Rows == 3
	})
}
