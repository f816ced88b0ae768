package sqltarget_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

func TestTrailingSpacesRespellAKeyUnlessBothSidesPadAlike(t *testing.T) {
	for _, c := range []struct {
		from, to string
		respells bool
	}{
		{"bpchar", "bpchar", true},
		{"text", "character(4)", true},
		{"character(4)", "character(4)", false},
		{"bpchar", "text", false},
	} {
		from, to := wire.Column{Kind: wire.Text, Type: c.from}, wire.Column{Kind: wire.Text, Type: c.to}
		require.Equal(t, c.respells, sqltarget.MayMergeKeys(from, to), "%s to %s", c.from, c.to)
	}
}
