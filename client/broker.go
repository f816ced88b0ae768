package client

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
)

const (
	brokerTimeout       = 5 * time.Second
	reconnectPause      = time.Second
	filtersPerSubscribe = 100
	refusedQoS          = 0x80
)

// Broker says how to reach an MQTT broker.
type Broker struct {
	URL      string // such as "tcp://127.0.0.1:1883" or "mqtts://broker.example:8883"
	Username string
	Password string
	TLS      *tls.Config
}

// String names the broker without any password.
func (b Broker) String() string {
	u, err := url.Parse(b.URL)
	if err != nil {
		return "broker (a malformed URL)"
	}
	return "broker " + u.Scheme + "://" + u.Host
}

// As returns the broker with the credentials of a feed's reader. Unless the broker already has a user,
// these are the grant's name and its token.
func (b Broker) As(feed Feed, hub wire.Hub) Broker {
	remote, hasToken := feed.(interface{ bearer() string })
	if hasToken && b.Username == "" && hub.Grant != "" {
		b.Username, b.Password = hub.Grant, remote.bearer()
	}
	return b
}

// Connection is one clean session. It does not reconnect, because after reconnecting the paho library
// reports unacknowledged publishes as acknowledged, and does not subscribe again.
type Connection struct {
	mqtt.Client
	Lost context.Context // ends, with the cause, when the connection does

	cancel context.CancelCauseFunc
}

// Connect opens a session. It calls receive with one message at a time; receive must not block.
func (b Broker) Connect(ctx context.Context, receive func(topic string, payload []byte)) (*Connection, error) {
	c := new(Connection)
	c.Lost, c.cancel = context.WithCancelCause(context.Background())
	options := mqtt.NewClientOptions().AddBroker(b.URL).
		SetUsername(b.Username).SetPassword(b.Password).SetTLSConfig(b.TLS).
		SetClientID("tidings" + rand.Text()[:16]).SetProtocolVersion(4).SetCleanSession(true).SetAutoReconnect(false).
		SetConnectTimeout(brokerTimeout).SetWriteTimeout(2 * brokerTimeout).
		SetKeepAlive(2 * brokerTimeout).SetPingTimeout(brokerTimeout).
		SetLogger(slog.New(slog.DiscardHandler)). // the default logger formats several lines for each packet, only to drop them
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { c.cancel(fmt.Errorf("the connection was lost: %w", err)) }).
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) {
			if receive != nil {
				receive(m.Topic(), m.Payload())
			}
		})
	c.Client = mqtt.NewClient(options)
	if err := c.Await(ctx, c.Connect()); err != nil {
		c.Close()
		return nil, fmt.Errorf("%s: %w", b, err)
	}
	return c, nil
}

// Await returns the outcome of a request to the broker.
func (c *Connection) Await(ctx context.Context, token mqtt.Token) error {
	select {
	case <-token.Done():
		return token.Error()
	case <-c.Lost.Done():
		return context.Cause(c.Lost)
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(2 * brokerTimeout):
		return errors.New("no answer in time")
	}
}

// Follow subscribes to topic filters at QoS 1.
func (c *Connection) Follow(ctx context.Context, filters []string) error {
	for chunk := range slices.Chunk(filters, filtersPerSubscribe) {
		wanted := map[string]byte{}
		for _, filter := range chunk {
			wanted[filter] = 1
		}
		token := c.SubscribeMultiple(wanted, nil)
		if err := c.Await(ctx, token); err != nil {
			return err
		}
		for filter, qos := range token.(*mqtt.SubscribeToken).Result() {
			if qos == refusedQoS {
				return fmt.Errorf("the subscription to %s was refused; allow it in the broker's ACL", filter)
			}
		}
	}
	return nil
}

// Close ends the session.
func (c *Connection) Close() {
	c.cancel(errors.New("the connection is closed"))
	c.Disconnect(100)
}

// Listen stays subscribed until the context ends, reconnecting as needed. It calls state with nil
// each time that it has subscribed, and with the reason each time that it is disconnected.
func (b Broker) Listen(ctx context.Context, filters []string, receive func(topic string, payload []byte), state func(error)) {
	for {
		err := b.session(ctx, filters, receive, state)
		if ctx.Err() != nil {
			return
		}
		state(err)
		sleep.For(ctx, reconnectPause)
	}
}

func (b Broker) session(ctx context.Context, filters []string, receive func(string, []byte), state func(error)) error {
	c, err := b.Connect(ctx, receive)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.Follow(ctx, filters); err != nil {
		return fmt.Errorf("%s: %w", b, err)
	}
	state(nil)
	select {
	case <-c.Lost.Done():
		return fmt.Errorf("%s: %w", b, context.Cause(c.Lost))
	case <-ctx.Done():
		return ctx.Err()
	}
}
