package site

import (
	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/internal/config"
)

// BrokerOf returns the broker of a file's settings, or nil.
func BrokerOf(settings config.Settings) *client.Broker {
	m := settings.MQTT
	if m == nil {
		return nil
	}
	return &client.Broker{URL: string(m.URL), Username: m.Username, Password: string(m.Password)}
}

// FeedOf returns the feed that a subscriber reads.
func (s *Site) FeedOf(def config.Subscriber) client.Feed {
	if def.Feed == "" {
		return s.Feed
	}
	return client.HTTPFeed{URL: string(def.Feed), Token: string(def.Token)}
}
