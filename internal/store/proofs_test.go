package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/store"
)

func TestProofs(t *testing.T) {
	s, _ := open(t)
	require.NoError(t, s.Migrate(t.Context()))
	site := store.Site{Store: s, Name: "edu"}
	require.NoError(t, site.Revisions().Save(t.Context(), revision("edu", 1, "pupil")))
	save := func(p store.Proof, took time.Duration) store.Proof {
		p.Subscriber = "north"
		require.NoError(t, site.Verifications().SaveProof(t.Context(), p, took))
		proofs, err := site.Verifications().Proofs(t.Context())
		require.NoError(t, err)
		return proofs["north"]
	}
	then := time.Now().AddDate(0, -2, 0).Truncate(time.Second)
	require.Zero(t, save(store.Proof{Load: "1"}, 0).EqualAt)
	require.True(t, then.Equal(save(store.Proof{Load: "1", EqualAt: then}, 0).EqualAt))

	different := save(store.Proof{Load: "1", Differences: 4}, 0)
	require.Equal(t, 4, different.Differences)
	require.True(t, then.Equal(different.EqualAt))
	require.Equal(t, 4, save(store.Proof{Load: "1"}, time.Hour).Differences, "this run began before they were found")
	require.Zero(t, save(store.Proof{Load: "1"}, 0).Differences)
	require.Zero(t, save(store.Proof{Load: "2", Differences: 1}, 0).EqualAt)
}
