// Package workers assembles a process. It alone knows fx and the concrete engines.
package workers

import (
	"fmt"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	mysqlsource "github.com/tidings/tidings/internal/source/mysql"
	postgressource "github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/elasticsearch"
	"github.com/tidings/tidings/internal/target/mysql"
	"github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/target/redis"
	"github.com/tidings/tidings/internal/target/sqlite"
	"github.com/tidings/tidings/internal/target/webhook"
)

// Engines are the sources and targets that this program has.
var Engines = site.Engines{Source: openSource, Target: openTarget}

func openSource(o source.Options) (source.Source, error) {
	switch o.URL.Scheme() {
	case "postgres":
		return postgressource.New(o)
	case "mysql":
		return mysqlsource.New(o)
	}
	return nil, unsupported("source", o.URL, "postgres://", "mysql://")
}

func openTarget(def config.Subscriber, site string, store config.URL) (target.Target, error) {
	url := def.Target
	switch url.Scheme() {
	case "postgres":
		t, err := postgres.New(url)
		if err != nil {
			return nil, err
		}
		t.SkipTriggers = def.Triggers == config.SkipTriggers
		return t, nil
	case "mysql":
		return mysql.New(url)
	case "sqlite":
		return sqlite.New(url)
	case "redis", "rediss":
		return redis.New(url)
	case "elasticsearch+http", "elasticsearch+https", "opensearch+http", "opensearch+https":
		return elasticsearch.New(url)
	case "webhook+http", "webhook+https":
		ledger, err := postgres.New(store)
		if err != nil {
			return nil, err
		}
		return webhook.New(def, site, ledger)
	}
	return nil, unsupported("target", url, "postgres://", "mysql://", "sqlite://", "redis://", "elasticsearch+http://", "webhook+https://")
}

func unsupported(role string, url config.URL, schemes ...string) error {
	problem := fmt.Sprintf("%s is not supported as a %s; use a URL that starts with %s", url, role, strings.Join(schemes, ", "))
	return &config.Error{Problems: []string{problem}}
}
