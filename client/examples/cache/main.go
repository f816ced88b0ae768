// Cache keeps an entity in memory and serves it by key. With ?fresh it first waits for all that the
// source has committed.
//
//	TIDINGS_TOKEN=... go run ./client/examples/cache -feed http://127.0.0.1:8480 -entity student
//	curl '127.0.0.1:8080/1?fresh'
package main

import (
	"context"
	"flag"
	"log"
	"maps"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/tidings/tidings/client"
)

type cache struct {
	consumer *client.Consumer

	mu      sync.RWMutex
	records map[string]client.Change
}

func (c *cache) take(_ context.Context, change client.Change) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if key := strings.Join(change.Key, "/"); change.Removed() {
		delete(c.records, key)
	} else {
		c.records[key] = change
	}
	return nil
}

func (c *cache) sweep(_ context.Context, generation int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.records, func(_ string, last client.Change) bool { return last.Generation < generation })
	return nil
}

func (c *cache) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("fresh") {
		if err := c.consumer.Await(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	c.mu.RLock()
	record, found := c.records[strings.TrimPrefix(r.URL.Path, "/")]
	c.mu.RUnlock()
	if !found {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(record.Data)
}

func main() {
	feed := flag.String("feed", "http://127.0.0.1:8480", "the URL of the hub's feed")
	entity := flag.String("entity", "student", "the entity to keep")
	listen := flag.String("listen", "127.0.0.1:8080", "where to serve it")
	flag.Parse()

	c := &cache{records: map[string]client.Change{}}
	c.consumer = &client.Consumer{ // no Checkpoint, as the data ends with the process
		Options: client.Options{Feed: client.HTTPFeed{URL: *feed, Token: os.Getenv("TIDINGS_TOKEN")}, Name: "cache"},
		Sweep:   c.sweep,
	}
	c.consumer.Handle(*entity, c.take)
	go func() { log.Fatal(http.ListenAndServe(*listen, c)) }()
	log.Fatal(c.consumer.Run(context.Background()))
}
