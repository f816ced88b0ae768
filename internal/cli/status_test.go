package cli

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/site/status"
)

func TestThousandsOfConsumersAreSummarised(t *testing.T) {
	t.Parallel()
	consumers := make([]status.ConsumerStatus, 20_000)
	for i := range consumers {
		consumers[i] = status.ConsumerStatus{Grant: fmt.Sprint("s", i), Name: "copy", State: status.UpToDate}
		if i%100 == 99 {
			consumers[i].State, consumers[i].LagSeconds, consumers[i].Parked = status.Behind, float64(i), 1
		}
	}
	var lines []string
	printConsumers(func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }, consumers)
	require.Len(t, lines, 1+consumersListed)
	assert.Contains(t, lines[0], "20000 consumers: 19800 up to date, 200 behind; parked 200")
	assert.Contains(t, lines[1], "grant s19999, consumer copy: behind")
}
