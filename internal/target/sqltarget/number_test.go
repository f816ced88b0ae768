package sqltarget

import (
	"testing"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/client/wire"
)

// A decimal column takes a number exactly when rounding it to the column changes nothing and it is in range.
func TestDecimalsAreExactOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`-?[0-9]{1,5}(\.[0-9]{1,3}0{0,2})?(e[+-]?[0-4])?`).Draw(t, "text")
		c := Column{Column: wire.Column{Kind: wire.Decimal},
			Digits: rapid.IntRange(4, 8).Draw(t, "digits"), Scale: rapid.IntRange(-2, 4).Draw(t, "scale")}
		want := decimal.RequireFromString(text)
		checkText := want.Round(int32(c.Scale)).Equal(want) && want.Abs().LessThan(decimal.New(1, int32(c.Digits-c.Scale)))

		got, reason := c.Convert(&wire.Column{Kind: wire.Text}, wire.Value{Text: text, Valid: true})
		require.Equal(t, checkText, reason == "", reason)
		require.True(t, want.Equal(decimal.RequireFromString(got.Text)), got.Text)
	})
}
