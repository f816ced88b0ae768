package sqlite_test

import (
	"testing"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target/targettest"
)

func TestCreatedTypes(t *testing.T) {
	t.Parallel()
	targettest.RunCreated(t, engine, []targettest.Created{
		{From: "numeric(5,2)", Kind: wire.Decimal, Type: "DECIMAL(5,2)", Ascending: []string{"-1.00", "9.99", "11.99", "NaN"}},
		{From: "numeric", Kind: wire.Decimal, Type: "DECIMAL BLOB",
			Ascending: []string{"9.990", "11", "9007199254740993", "77777777777777777777.000000000003", "Infinity"}},
		{From: "money", Kind: wire.Other, Type: "DECIMAL BLOB",
			Ascending: []string{"-$1,000.00", "$9.99", "$12,345.67", "$92,233,720,368,547,758.07"}},
		{From: "bigint unsigned", Kind: wire.BigInt, Type: "DECIMAL BLOB", Ascending: []string{"9", "10", "18446744073709551615"}},
		{From: "int(10) unsigned", Kind: wire.BigInt, Type: "INTEGER", Ascending: []string{"9", "4294967295"}},
	})
	targettest.RunKeys(t, engine, []targettest.Keys{
		{Type: "DECIMAL BLOB", Kind: wire.Decimal, Texts: []string{"9", "0.1", "18446744073709551615", "18446744073709551614"}},
	})
}
