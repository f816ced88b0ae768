package elasticsearch_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/target"
)

func TestAStaleWriterUndoesWhatItCreated(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	request(t, "PUT", "/"+r.name, `{"settings":{"gc_deletes":"0s"}}`) // the cluster has forgotten each deletion
	arrived, release, outcome := make(chan bool, 9), make(chan bool), make(chan error)
	loser := r.behind("p%40ss", func(http.ResponseWriter, *http.Request) bool { arrived <- true; return <-release }).begin()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, err := loser.Write(ctx, []target.Write{r.cards(target.Upsert, "deleted", "0", "never", "0", "kept", "0")})
		outcome <- err
	}()
	<-arrived
	r.write(r.cards(target.Upsert, "deleted", "1", "kept", "1"))
	r.write(r.cards(target.Delete, "deleted", ""))
	cancel()
	close(release)
	require.ErrorIs(t, <-outcome, target.ErrStale)
	assert.Equal(t, []string{"", "", `{"id":"kept","info":1}`}, []string{r.source("deleted"), r.source("never"), r.source("kept")})
}

func TestTheLateRequestOfADeadWriterCreatesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	request(t, "PUT", "/"+r.name, "")
	var late bytes.Buffer
	loser := r.behind("p%40ss", func(w http.ResponseWriter, delayed *http.Request) bool {
		_, _ = io.Copy(&late, delayed.Body)
		w.WriteHeader(http.StatusGatewayTimeout)
		return true
	}).begin()
	_, err := loser.Write(t.Context(), []target.Write{r.cards(target.Upsert, "deleted", "0", "skipped", "0")})
	require.ErrorContains(t, err, "504")

	r.write(r.cards(target.Upsert, "deleted", "1"))
	r.write(r.cards(target.Delete, "deleted", "", "skipped", ""))
	request(t, "POST", "/"+r.name+"/_bulk", late.String())
	assert.Equal(t, []string{"", ""}, []string{r.source("deleted"), r.source("skipped")})

	r.write(r.cards(target.Delete, "deleted", ""), r.cards(target.Upsert, "skipped", "2"))
	assert.Equal(t, []string{"", `{"id":"skipped","info":2}`}, []string{r.source("deleted"), r.source("skipped")})
}
