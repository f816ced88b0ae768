package postgres

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/source"
)

func TestRowThatTheServerCannotSendEndsInAResync(t *testing.T) {
	t.Parallel()
	assert.ErrorIs(t, classifyStreamError(&pgconn.PgError{Code: "54000", Message: "out of memory"}), source.ErrLogLost)
	tooLong := &pgconn.PgError{Code: "XX000", Message: "invalid memory alloc request size 1200000003"}
	assert.ErrorIs(t, classifyStreamError(tooLong), source.ErrLogLost)
	assert.NotErrorIs(t, classifyStreamError(&pgconn.PgError{Code: "53200", Message: "out of memory"}), source.ErrLogLost)
}
