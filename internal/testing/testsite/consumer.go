package testsite

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"sync"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
)

// Response is an HTTP answer.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Get asks the site for a path with its query, such as "/v1/feed?scope=5101". An empty token sends none.
func (s *Site) Get(path, token string) Response {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.URL+path, nil)
	require.NoError(s.t, err)
	request.Close = true // no connection is kept, as the process may restart
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Client{Timeout: defaultTimeout}).Do(request)
	require.NoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return Response{Status: response.StatusCode, Header: response.Header, Body: string(body)}
}

// Feed returns one page of the feed and its messages. The query is written as in a URL.
func (s *Site) Feed(query, token string) (page wire.Page, messages []wire.Message) {
	s.t.Helper()
	r := s.Get("/v1/feed?"+query, token)
	require.Equal(s.t, http.StatusOK, r.Status, r.Body)
	require.NoError(s.t, json.Unmarshal([]byte(r.Body), &page))
	for _, payload := range page.Messages {
		m, err := wire.ParseMessage(payload)
		require.NoError(s.t, err)
		messages = append(messages, m)
	}
	return page, messages
}

// Packet is one MQTT message as it was received.
type Packet struct {
	Topic    string // without the site's prefix
	Payload  []byte
	QoS      byte
	Retained bool
}

// Listener is a plain MQTT client, which uses none of tidings' code and does not reconnect.
type Listener struct {
	site   *Site
	client mqtt.Client

	mu             sync.Mutex
	packets        []Packet
	ignoresRepeats bool
}

// Listen subscribes at QoS 1 to filters under the site's prefix, such as "student/5101/#", until the test ends.
func (s *Site) Listen(filters ...string) *Listener {
	s.t.Helper()
	l := &Listener{site: s}
	l.client = mqtt.NewClient(mqtt.NewClientOptions().AddBroker(string(s.Broker)).SetClientID(rand.Text()[:20]).SetAutoReconnect(false))
	l.await(l.client.Connect())
	s.t.Cleanup(func() { l.client.Disconnect(0) })
	for _, filter := range filters {
		l.await(l.client.Subscribe(s.Prefix+filter, 1, func(_ mqtt.Client, m mqtt.Message) {
			l.mu.Lock()
			defer l.mu.Unlock()
			packet := Packet{Topic: m.Topic()[len(s.Prefix):], Payload: m.Payload(), QoS: m.Qos(), Retained: m.Retained()}
			repeats := func(p Packet) bool { return p.Topic == packet.Topic && bytes.Equal(p.Payload, packet.Payload) }
			if !l.ignoresRepeats || !slices.ContainsFunc(l.packets, repeats) {
				l.packets = append(l.packets, packet)
			}
		}))
	}
	return l
}

// Packets returns all that has arrived so far.
func (l *Listener) Packets() []Packet {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.packets)
}

// IgnoreRepeats drops from now on each packet that has arrived before, as it does when a slow Publish is tried again.
func (l *Listener) IgnoreRepeats() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ignoresRepeats = true
}

// Publish sends a payload at QoS 1 to a topic under the site's prefix.
func (l *Listener) Publish(topic string, payload []byte) {
	l.site.t.Helper()
	l.await(l.client.Publish(l.site.Prefix+topic, 1, false, payload))
}

func (l *Listener) await(token mqtt.Token) {
	l.site.t.Helper()
	require.True(l.site.t, token.WaitTimeout(defaultTimeout), "the broker does not answer")
	require.NoError(l.site.t, token.Error())
}
