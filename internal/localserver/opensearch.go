package localserver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tidings/tidings/internal/config"
)

// OpenSearch is a cluster of one node.
type OpenSearch struct{ *Process }

// StartOpenSearch starts the distribution that has no security plugin. Settings are written "name=value".
func StartOpenSearch(ctx context.Context, options Options) (*OpenSearch, error) {
	program, err := find("opensearch", "test")
	if err != nil {
		return nil, err
	}
	p, err := launch(ctx, "opensearch", options, func(p *Process) error {
		transport, err := FreePort(0)
		if err != nil {
			return err
		}
		p.argv = []string{program}
		p.env = []string{"OPENSEARCH_PATH_CONF=" + p.Folder, "OPENSEARCH_TMPDIR=" + p.Folder}
		// The JDK that deploy/setup.sh installs beside it goes first: OpenSearch 2 does not run on the newest.
		jdk := filepath.Join(ToolsFolder(), "opensearch", "lib", "jvm")
		if _, err := os.Stat(jdk); err == nil {
			p.env = append(p.env, "OPENSEARCH_JAVA_HOME="+jdk)
		}
		p.ready = func(ctx context.Context) error {
			return probeHTTP(ctx, "http://"+p.Address+"/_cluster/health?wait_for_status=yellow&timeout=1s")
		}
		if err := p.dropRoot(); err != nil {
			return err
		}
		for name, lines := range map[string][]string{
			"jvm.options": {"-Xms512m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
				"-Djava.io.tmpdir=" + p.Folder, "18-:-Djava.security.manager=allow"},
			"log4j2.properties": {"appender.console.type = Console", "appender.console.name = console",
				"rootLogger.level = warn", "rootLogger.appenderRef.console.ref = console"},
			"opensearch.yml": {"discovery.type: single-node", "network.host: 127.0.0.1",
				fmt.Sprintf("http.port: %d", p.Port), fmt.Sprintf("transport.port: %d", transport),
				fmt.Sprintf("path.data: %q", p.path("data")), fmt.Sprintf("path.logs: %q", p.path("logs")),
				"cluster.routing.allocation.disk.threshold_enabled: false"}, // or a nearly full disk blocks writes
		} {
			if err := p.write(name, lines...); err != nil {
				return err
			}
		}
		p.argv = append(p.argv, prefixed("-E", options.Settings...)...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &OpenSearch{p}, nil
}

// URL returns the cluster's URL as a subscriber's target is written.
func (s *OpenSearch) URL() config.URL { return config.URL("opensearch+http://" + s.Address) }
