package testenv

import "testing"

// In returns the same database for a subtest, which then gets the failures and owns the sessions it opens.
func (db *DB) In(t testing.TB) *DB {
	sub := *db
	sub.t = t
	return &sub
}
