package mysql

import (
	"math"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
)

func TestBinlogPositionInsideATransaction(t *testing.T) {
	t.Parallel()
	r := binlogReader{at: binlogPoint{File: "binlog.000001", Pos: 100}, tx: &logTransaction{}, created: 1}
	r.advance(replication.EventHeader{EventSize: 40})
	assert.EqualValues(t, 140, r.at.Pos, "MariaDB 11.4 leaves the position out")

	r.advance(replication.EventHeader{LogPos: math.MaxUint32 - 9})
	r.advance(replication.EventHeader{LogPos: 30})
	assert.EqualValues(t, 1<<32+30, r.at.Pos, "a header has 32 bits of it")
	assert.Less(t, r.at.offset(), binlogPoint{File: "binlog.000002"}.offset())

	r.tx = nil
	r.settle()
	assert.Empty(t, r.through.File, "a stream cannot begin there")
}
