package workers

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

func TestATokenLeadsToTheSitesThatKnowIt(t *testing.T) {
	t.Parallel()
	sites := []*siteRunner{{name: "never opened"}}
	for _, name := range []string{"east", "west"} {
		sr := &siteRunner{name: name}
		sr.tokens.Store(tokensOf(store.Revision{Definitions: config.Definitions{
			Hub:         &config.Hub{Grants: []config.Grant{{Token: config.Secret(name).Hash()}, {Token: config.Secret("both").Hash()}}},
			Subscribers: []config.Subscriber{{Name: name + "-copy", Token: "own"}},
		}}))
		sites = append(sites, sr)
	}
	names := func(token config.Secret, path string) (names []string) {
		for _, sr := range accepting(sites, token.Hash(), path) {
			names = append(names, sr.name)
		}
		return names
	}
	assert.Equal(t, []string{"west"}, names("west", "/v1/feed"))
	assert.Equal(t, []string{"east", "west"}, names("both", "/v1/feed"))
	assert.Empty(t, names("own", "/v1/feed"), "a subscriber's token is for its own hub")
	assert.Equal(t, []string{"east"}, names("both", "/v1/applied/east-copy"))
	assert.Equal(t, []string{"west"}, names("own", "/v1/applied/west-copy"))
	assert.Equal(t, []string{"east"}, names("east", "/v1/applied/west-copy"), "which answers that it has no such subscriber")
}
