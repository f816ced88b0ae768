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
)

const (
	brokerTimeout  = 5 * time.Second
	reconnectPause = time.Second
	filtersAtOnce  = 100
	refusedQoS     = 0x80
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

// As returns the broker with the account that a reader of a feed has. Unless it names a user, that is
// the grant's name with its token.
func (b Broker) As(feed Feed, hub wire.Hub) Broker {
	if held, remote := feed.(interface{ bearer() string }); remote && b.Username == "" && hub.Grant != "" {
		b.Username, b.Password = hub.Grant, held.bearer()
	}
	return b
}

// Connection is one clean session. It does not reconnect, because paho then reports publishes as
// acknowledged that were not, and does not subscribe again.
type Connection struct {
	mqtt.Client
	Lost context.Context // ends, with the cause, when the connection does

	lose context.CancelCauseFunc
}

// Connect opens a session. Messages go to receive one at a time, which must not block.
func (b Broker) Connect(ctx context.Context, receive func(topic string, payload []byte)) (*Connection, error) {
	c := new(Connection)
	c.Lost, c.lose = context.WithCancelCause(context.Background())
	c.Client = mqtt.NewClient(mqtt.NewClientOptions().AddBroker(b.URL).SetUsername(b.Username).SetPassword(b.Password).SetTLSConfig(b.TLS).
		SetClientID("tidings" + rand.Text()[:16]).SetProtocolVersion(4).SetCleanSession(true).SetAutoReconnect(false).
		SetConnectTimeout(brokerTimeout).SetWriteTimeout(2 * brokerTimeout).SetKeepAlive(2 * brokerTimeout).SetPingTimeout(brokerTimeout).
		SetLogger(slog.New(slog.DiscardHandler)). // the default formats several lines for each packet, and drops them
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { c.lose(fmt.Errorf("the connection was lost: %w", err)) }).
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) {
			if receive != nil {
				receive(m.Topic(), m.Payload())
			}
		}))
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
	for chunk := range slices.Chunk(filters, filtersAtOnce) {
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
	c.lose(errors.New("the connection is closed"))
	c.Disconnect(100)
}

// Listen stays subscribed until the context ends, reconnecting as needed. It calls state with nil
// each time that it has subscribed, and with the reason each time that it is cut off.
func (b Broker) Listen(ctx context.Context, filters []string, receive func(topic string, payload []byte), state func(error)) {
	for {
		err := b.session(ctx, filters, receive, state)
		if ctx.Err() != nil {
			return
		}
		state(err)
		select {
		case <-time.After(reconnectPause):
		case <-ctx.Done():
		}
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
