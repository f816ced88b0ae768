package sqltarget

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/client/wire"
)

func TestArrayAsJSON(t *testing.T) {
	for _, c := range []struct {
		element       wire.Kind
		literal, want string
	}{
		{element: wire.Bool, literal: "{t,f,NULL}", want: "[true,false,null]"},
		{element: wire.Decimal, literal: "{{1.10},{NaN}}", want: `[[1.10],["NaN"]]`},
		{element: wire.Timestamp, literal: `{"2024-03-05 08:00:00"}`, want: `["2024-03-05 08:00:00"]`},
	} {
		got, reason := arrayAsJSON(c.literal, c.element)
		assert.Empty(t, reason)
		assert.Equal(t, c.want, got)
	}
	_, reason := arrayAsJSON("[0:1]={1,2}", wire.Int)
	assert.Contains(t, reason, "bounds")
}
