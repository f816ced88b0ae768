package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestForeignKeysOfPartitions(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(`CREATE TABLE payer (id int PRIMARY KEY);
		CREATE TABLE bill (id int PRIMARY KEY, payer int) PARTITION BY RANGE (id);
		CREATE TABLE bill_old PARTITION OF bill FOR VALUES FROM (0) TO (10);
		ALTER TABLE bill_old ADD FOREIGN KEY (payer) REFERENCES payer;
		CREATE TABLE line (id int PRIMARY KEY, bill int REFERENCES bill) PARTITION BY RANGE (id);
		CREATE TABLE line_all PARTITION OF line DEFAULT;
		CREATE TABLE note (id int PRIMARY KEY, bill int REFERENCES bill_old)`)
	key := func(from, parent string, partial bool) target.ForeignKey {
		return target.ForeignKey{Parent: parent, From: []string{from}, To: []string{"id"}, Partial: partial}
	}
	to := open(t, db.URL)
	for table, want := range map[string][]target.ForeignKey{
		"bill":     {key("payer", "payer", true)},
		"bill_old": {key("payer", "payer", false)},
		"line":     {key("bill", "bill", false), key("bill", "bill_old", true)},
		"note":     {key("bill", "bill", true), key("bill", "bill_old", false)},
	} {
		described, err := to.Describe(t.Context(), table)
		require.NoError(t, err)
		assert.Equal(t, want, described.ForeignKeys, table)
	}
}
