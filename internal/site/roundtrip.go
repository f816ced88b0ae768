package site

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/acl"
	"github.com/tidings/tidings/internal/config"
)

// Brokers acknowledge a publish that they deny, and Mosquitto grants every subscription. So only
// a packet that arrives proves a permission, and one that has not within echoLimit is taken as denied.
const echoLimit = 5 * time.Second

const aclRemedy = "load what tidings acl prints for the hub's config into the broker"

// checkBroker proves the account's permissions as far as that can be done without sending a message.
func (s *Site) checkBroker(ctx context.Context) Verdict {
	arrived := make(chan string, 1+len(s.File.Subscribers))
	c, err := s.Broker.Connect(ctx, func(topic string, _ []byte) {
		select {
		case arrived <- topic:
		default:
		}
	})
	v := Judge(s.Broker.String(), err, reachRemedy)
	if err != nil {
		return v
	}
	defer c.Close()

	var probe string
	var topics []string
	if s.File.Hub != nil {
		probe = acl.Probe(acl.TopicsOf(s.File.Hub), rand.Text())
		topics = append(topics, probe)
	}
	markers := s.markersToHear(ctx, &v)
	for _, m := range markers {
		topics = append(topics, m.topic)
	}
	if err = c.Follow(ctx, topics); err == nil && probe != "" {
		err = c.Await(ctx, c.Publish(probe, 1, false, "tidings check"))
	}
	if err != nil {
		v.Problems = append(v.Problems, fmt.Sprintf("%v; %s", err, aclRemedy))
		return v
	}

	silent := index(topics, func(topic string) string { return topic })
	ctx, cancel := context.WithTimeout(ctx, echoLimit)
	defer cancel()
	for len(silent) > 0 && ctx.Err() == nil {
		select {
		case topic := <-arrived:
			delete(silent, topic)
		case <-ctx.Done():
		}
	}
	if silent[probe] != "" {
		v.Problems = append(v.Problems, fmt.Sprintf("a packet sent to %s did not come back, so the hub's account may not publish or read; %s", probe, aclRemedy))
	}
	for _, m := range markers {
		if silent[m.topic] != "" {
			v.Warnings = append(v.Warnings, fmt.Sprintf("subscriber %s: reading is not proven, as no marker came on %s. "+
				"Unless the grant is new or the broker has restarted since the scope last changed, the broker denies it: %s", m.subscriber, m.topic, aclRemedy))
		}
	}
	return v
}

type awaitedMarker struct{ subscriber, topic string }

// markersToHear returns the retained markers that the subscribers of other hubs should be able to read.
// A feed that is out of reach is reported with its subscriber.
func (s *Site) markersToHear(ctx context.Context, v *Verdict) (markers []awaitedMarker) {
	for _, def := range s.File.Subscribers {
		if def.Feed == "" {
			continue
		}
		switch topic, touched, err := s.markerOf(ctx, def); {
		case err != nil:
			v.Warnings = append(v.Warnings, fmt.Sprintf("subscriber %s: reading is not proven, as its feed did not name the topics", def.Name))
		case topic == "":
		case touched:
			markers = append(markers, awaitedMarker{def.Name, topic})
		default:
			v.Warnings = append(v.Warnings, fmt.Sprintf("subscriber %s: reading is not proven, as the hub has published nothing in its scope yet; check again after a change", def.Name))
		}
	}
	return markers
}

func (s *Site) markerOf(ctx context.Context, def config.Subscriber) (topic string, touched bool, err error) {
	feed := s.FeedOf(def)
	hub, err := feed.Hub(ctx)
	if err != nil {
		return "", false, err
	}
	scope := cmp.Or(def.Scope, hub.Scope)
	// No batch is that new, so the page is empty and tells only the scope's last batch.
	page, err := feed.Page(ctx, wire.Query{View: wire.View{Scope: scope}, Since: time.Now().Add(24 * time.Hour), Limit: 1})
	return hub.Topics.Marker(scope), page.Tip != "", err
}
