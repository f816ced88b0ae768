package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/acl"
	"github.com/tidings/tidings/internal/site"
)

// Brokers acknowledge a publish that they deny, and Mosquitto grants every subscription. So only
// a packet that arrives proves a permission, and silence for probeTimeout counts as a denial.
const probeTimeout = 5 * time.Second

const aclRemedy = "load what tidings acl prints for the hub's config into the broker"

// checkBroker proves each account's permissions as far as that can be done without sending a message.
func checkBroker(ctx context.Context, s *site.Site) CheckResult {
	results := make([]CheckResult, 1+len(s.File.Subscribers))
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	if s.File.Hub != nil {
		group.Go(func() error { results[0] = checkPublishing(ctx, s); return nil })
	}
	for i, def := range s.File.Subscribers {
		if def.Feed != "" || s.File.MQTT.Subscribers != nil { // the others use the hub's account
			group.Go(func() error { results[1+i] = checkReading(ctx, s, def); return nil })
		}
	}
	_ = group.Wait() // the goroutines return no error
	all := CheckResult{Subject: s.Broker.String()}
	for _, v := range results {
		all.Problems = append(all.Problems, v.Problems...)
		all.Warnings = append(all.Warnings, v.Warnings...)
	}
	return all
}

func checkPublishing(ctx context.Context, s *site.Site) CheckResult {
	probe := acl.Probe(acl.TopicsOf(s.File.Hub), rand.Text())
	received, err := probeTopic(ctx, *s.Broker, probe, true)
	if err != nil || received {
		return NewCheckResult("", err, reachRemedy)
	}
	err = fmt.Errorf("a packet sent to %s did not come back, so the hub's account may not publish or read", probe)
	return NewCheckResult("", err, aclRemedy)
}

// checkReading listens for the retained marker of a subscriber's scope, as a subscriber may publish nothing.
func checkReading(ctx context.Context, s *site.Site, def config.Subscriber) CheckResult {
	unproven := func(format string, args ...any) CheckResult {
		return CheckResult{Warnings: []string{"subscriber " + def.Name + ": reading is not proven, as " + fmt.Sprintf(format, args...)}}
	}
	if def.Feed == "" && (s.Hub == nil || s.Revision.Number == 0) {
		return unproven("the hub has published nothing yet; check again once it runs")
	}
	feed := s.FeedOf(def)
	hub, err := feed.Hub(ctx)
	if err != nil { // reported with the subscriber
		return unproven("its feed did not name the topics")
	}
	if hub.PullOnly {
		return CheckResult{}
	}
	scope := cmp.Or(def.Scope, hub.Scope)
	// No batch is that new, so the page is empty and tells only whether any has touched the scope.
	page, err := feed.Page(ctx, wire.Query{View: wire.View{Scope: scope}, Since: time.Now().Add(24 * time.Hour), Limit: 1})
	if err != nil {
		return unproven("its feed did not answer")
	}
	broker := s.SubscriberBroker().As(feed, hub)
	marker := hub.Topics.Marker(scope)
	received, err := probeTopic(ctx, broker, marker, false)
	switch {
	case err != nil:
		return NewCheckResult("", fmt.Errorf("subscriber %s: %w", def.Name, err), reachRemedy)
	case received:
		return CheckResult{}
	case page.Tip == "":
		return unproven("the hub has published nothing in its scope yet; check again after a change")
	}
	return unproven("no marker came on %s. Unless the grant is new or the broker has restarted since the scope last "+
		"changed, the broker denies it: %s", marker, aclRemedy)
}

// probeTopic subscribes to a topic, perhaps publishes to it, and reports whether anything arrives.
func probeTopic(ctx context.Context, broker client.Broker, topic string, publish bool) (bool, error) {
	waiting, arrived := context.WithCancel(ctx)
	defer arrived()
	c, err := broker.Connect(ctx, func(string, []byte) { arrived() })
	if err != nil {
		return false, err
	}
	defer c.Close()
	if err := c.Follow(ctx, []string{topic}); err != nil {
		return false, err
	}
	if publish {
		if err := c.Await(ctx, c.Publish(topic, 1, false, "tidings check")); err != nil {
			return false, err
		}
	}
	select {
	case <-waiting.Done():
		return true, ctx.Err()
	case <-time.After(probeTimeout):
		return false, nil
	}
}
