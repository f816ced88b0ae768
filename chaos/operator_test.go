//go:build unix

package chaos

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/store"
)

func TestCommandsSayWhatHoldsThemUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers{})

	lock := r.source.Session()
	lock.Exec(`BEGIN; LOCK tidings.change_archive`)
	r.allNotified()
	archive := r.hub.Spawn("archive")
	archive.AwaitLog("still archiving after")
	archive.Signal(os.Interrupt)
	assert.Equal(t, 1, archive.Exit().Code)
	assert.Contains(t, archive.Log(), "tidings: interrupted")
	lock.Exec(`COMMIT`)

	r.hub.process.Stop()
	r.churn(1)
	wait := r.hub.Spawn("wait")
	wait.AwaitLog("no process runs it")
	wait.Kill()

	r.store.Exec(`UPDATE tidings_store.format SET version = version + 1`)
	for _, command := range []string{"run", "apply"} {
		refused := r.hub.Run(command)
		assert.Equal(t, 1, refused.Code, command)
		assert.Contains(t, refused.Stderr, store.ErrTooNew.Error(), command)
	}
}
