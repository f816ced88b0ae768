package postgres

import (
	"testing"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var engine = sourcetest.Engine{
	Database:         testenv.Postgres,
	New:              func(options source.Options) (source.Source, error) { return New(options) },
	Work:             "tidings.change",
	Quote:            `"`,
	Binary:           "bytea",
	Hex:              `'\x%s'`,
	Retype:           "ALTER %s TYPE %s USING NULL",
	Literal:          pgdb.Literal,
	Emit:             "tidings.emit",
	UTC:              "Z",
	InvalidTime:      "'infinity'",
	ShortLockTimeout: "SET lock_timeout = '1s'",
	Upgrade:          "COMMENT ON SCHEMA tidings IS 'Change capture by tidings, format 1000'",
}

func newRig(t testing.TB) *sourcetest.Rig { return sourcetest.NewRig(t, engine, testenv.Postgres(t)) }

func TestConformance(t *testing.T) {
	t.Parallel()
	sourcetest.Run(t, engine)
	sourcetest.RunStamps(t, engine)
}
