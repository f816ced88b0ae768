package site

import (
	"context"
	"net/http"
	"sync"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/internal/config"
)

// BrokerOf returns the broker of a file's settings, or nil.
func BrokerOf(settings config.Settings) *client.Broker {
	m := settings.MQTT
	if m == nil {
		return nil
	}
	return &client.Broker{URL: string(m.URL), Username: m.Username, Password: string(m.Password), TLS: m.TLS.Client()}
}

// SubscriberBroker returns the broker as the file's subscribers reach it, or nil.
func (s *Site) SubscriberBroker() *client.Broker {
	if s.Broker == nil || s.File.MQTT.Subscribers == nil {
		return s.Broker
	}
	own := s.File.MQTT.Subscribers
	b := *s.Broker
	if own.URL != "" {
		b.URL = string(own.URL)
	}
	if own.URL != "" || own.TLS != nil {
		b.TLS = own.TLS.Client()
	}
	b.Username, b.Password = own.Username, string(own.Password)
	return &b
}

// FeedOf returns the feed that a subscriber reads.
func (s *Site) FeedOf(def config.Subscriber) client.Feed {
	if def.Feed == "" {
		return s.Feed
	}
	return s.RemoteFeed(def)
}

// RemoteFeed returns the feed that a subscriber reads over HTTP.
func (s *Site) RemoteFeed(def config.Subscriber) client.HTTPFeed {
	return client.HTTPFeed{URL: string(def.Feed), Token: string(def.Token), Client: feedClient(s.File.FeedTLS)}
}

// feedClients has one *http.Client for each config.TLS, so that a process's subscribers share connections.
var feedClients sync.Map

func feedClient(t *config.TLS) *http.Client {
	var settings config.TLS
	if t != nil {
		settings = *t
	}
	c, known := feedClients.Load(settings)
	if !known {
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.TLSClientConfig = t.Client()
		transport.MaxIdleConnsPerHost = transport.MaxIdleConns
		c, _ = feedClients.LoadOrStore(settings, &http.Client{Transport: transport})
	}
	return c.(*http.Client)
}

// PingBroker fails if the hub has lost its connection to the broker and cannot make another. It sends no message.
func (s *Site) PingBroker(ctx context.Context) error { return s.publisher.Publish(ctx, nil) }
