package draft

import (
	"net/url"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
)

// hubName derives a hub's name from the database in a URL that checkURLs has accepted.
func hubName(address config.URL) string {
	u, _ := url.Parse(string(address))
	return discover.Simple(u.Path, "main")
}
