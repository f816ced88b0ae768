// Package broker sends a hub's packets to the MQTT broker.
package broker

import (
	"context"
	"fmt"
	"sync"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
)

// inFlight is the number of publishes that may await their acknowledgement.
const inFlight = 100

// Publisher implements hub.Broker. It connects when first used, and again after any failure.
type Publisher struct {
	broker client.Broker

	mu   sync.Mutex
	conn *client.Connection
}

// NewPublisher does not connect yet.
func NewPublisher(broker client.Broker) *Publisher { return &Publisher{broker: broker} }

// Publish sends packets at QoS 1, in order, and returns nil once each is acknowledged.
func (p *Publisher) Publish(ctx context.Context, packets []hub.Packet) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn == nil || p.conn.Lost.Err() != nil {
		conn, err := p.broker.Connect(ctx, nil)
		if err != nil {
			return health.Broker.Failed(err)
		}
		p.conn = conn
	}
	tokens := make([]mqtt.Token, len(packets))
	for i := range len(packets) + inFlight {
		if oldest := i - inFlight; oldest >= 0 {
			if err := p.conn.Await(ctx, tokens[oldest]); err != nil {
				p.conn.Close()
				return health.Broker.Failed(fmt.Errorf("%s: %w", p.broker, err))
			}
		}
		if i < len(packets) {
			tokens[i] = p.conn.Publish(packets[i].Topic, 1, packets[i].Retained, packets[i].Payload)
		}
	}
	return nil
}

// Close disconnects from the broker.
func (p *Publisher) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn != nil {
		p.conn.Close()
	}
}
