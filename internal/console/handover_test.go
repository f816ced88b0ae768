package console

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAHandoverGivesATextOnceAndOnlyToItsUser(t *testing.T) {
	t.Parallel()
	var h handover
	id := h.put("ada", "text")
	assert.Empty(t, h.take("bob", id))
	assert.Equal(t, "text", h.take("ada", id))
	assert.Empty(t, h.take("ada", id))

	large := strings.Repeat("x", maxHandoverBytes/2)
	oldest, newest := h.put("ada", large), h.put("ada", large)
	assert.Empty(t, h.take("ada", oldest))
	assert.Len(t, h.take("ada", newest), len(large))
	assert.Zero(t, h.bytes)
}
