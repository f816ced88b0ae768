package enrol_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/enrol"
	"github.com/tidings/tidings/internal/setup/sheet"
)

func TestAGrantKeepsWhatAListLeavesOut(t *testing.T) {
	t.Parallel()
	folder, hub := t.TempDir(), &config.Hub{Entities: []config.Entity{{Name: "student"}, {Name: "notice", Events: true}}}
	for _, c := range []struct {
		list    string
		notices bool
	}{
		{"scope,entities,name\n5101,student,Lakeside", false},
		{"scope\n5101", false},
		{"scope,entities\n5101,", true},
	} {
		list, err := enrol.Read(strings.NewReader(c.list), sheet.Options{}, hub, enrol.Codes{AsWritten: true})
		require.NoError(t, err)
		registry, err := enrol.Open(folder)
		require.NoError(t, err)
		_, err = registry.Enrol(list.Schools, hub)
		require.NoError(t, err)
		require.NoError(t, registry.Save(hub, enrol.Addresses{Feed: "https://hub.example"}))
		registry.Close()
		grants, err := os.ReadFile(filepath.Join(folder, enrol.GrantsFile))
		require.NoError(t, err)
		site, err := os.ReadFile(filepath.Join(folder, enrol.SitesFolder, "5101.yaml"))
		require.NoError(t, err)
		assert.Contains(t, string(grants), "description: Lakeside", c.list)
		assert.Equal(t, !c.notices, strings.Contains(string(grants), "entities: [student]"), c.list)
		assert.Equal(t, c.notices, strings.Contains(string(site), `entity: "notice"`), c.list)
	}
}

func TestARelayMustNameItsEntities(t *testing.T) {
	t.Parallel()
	relay := &config.Hub{Follow: new(config.Follow)}
	_, err := enrol.Read(strings.NewReader("scope\n5101"), sheet.Options{}, relay, enrol.Codes{AsWritten: true})
	assert.ErrorContains(t, err, "hub.follow.entities")
}

func TestAGrantStaysRevokedAfterAnEditInNotepad(t *testing.T) {
	t.Parallel()
	folder, hub := t.TempDir(), &config.Hub{Entities: []config.Entity{{Name: "student"}}}
	require.NoError(t, os.WriteFile(filepath.Join(folder, enrol.RevokedFile), []byte("\uFEFF5101\r\n"), 0o600))
	list, err := enrol.Read(strings.NewReader("scope\n5101"), sheet.Options{}, hub, enrol.Codes{AsWritten: true})
	require.NoError(t, err)
	registry, err := enrol.Open(folder)
	require.NoError(t, err)
	defer registry.Close()
	outcome, err := registry.Enrol(list.Schools, hub)
	require.NoError(t, err)
	assert.Equal(t, enrol.Outcome{Revoked: []string{"5101"}}, outcome)
}
