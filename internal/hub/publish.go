package hub

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

// Broker sends packets at QoS 1, in order, and returns nil once each is acknowledged.
type Broker interface {
	Publish(ctx context.Context, packets []Packet) error
}

// Packet is one MQTT publish.
type Packet struct {
	Topic    string
	Payload  []byte
	Retained bool
}

// ErrNotInLog says that a batch cannot be replayed.
var ErrNotInLog = errors.New("not in the log")

// Published counts what Publish or Replay sent.
type Published struct {
	Messages int `json:"messages"`
	Markers  int `json:"markers"`

	// HandedOver says that the broker is out of reach and a later batch will publish this one.
	HandedOver bool `json:"handed_over,omitempty"`
}

// Publish sends every batch up to a number that the broker has yet to get, in order, each with its
// markers after its messages. So only the latest batches need workflows that wait for the broker.
func (h *Hub) Publish(ctx context.Context, number int64) (Published, error) {
	select {
	case h.publishing <- struct{}{}:
		defer func() { <-h.publishing }()
	case <-ctx.Done():
		return Published{}, ctx.Err()
	}
	var sent Published
	head, catalog, err := h.Current(ctx)
	for err == nil {
		var due []store.Batch
		if due, err = h.site.Unpublished(ctx, number, 100); len(due) == 0 {
			break
		}
		if head.Batch-number >= int64(h.limits.Waiting) {
			return Published{HandedOver: true}, nil
		}
		for _, b := range due {
			if err := h.send(ctx, catalog, b.Number, true, &sent); err != nil {
				return sent, err
			}
			if err := h.site.SetPublished(ctx, b.Number); err != nil || b.Number == number {
				return sent, err
			}
		}
	}
	return sent, err
}

// Replay sends a logged batch's messages again. Its markers stay behind, as they would replace newer ones.
func (h *Hub) Replay(ctx context.Context, number int64) (Published, error) {
	var sent Published
	head, catalog, err := h.Current(ctx)
	switch {
	case err != nil:
		return sent, err
	case head.LogFrom == head.Batch:
		return sent, fmt.Errorf("batch %d is %w, which is empty; to publish what the source holds now, use resync", number, ErrNotInLog)
	case number <= head.LogFrom || number > head.Batch:
		return sent, fmt.Errorf("batch %d is %w; choose one from %d to %d", number, ErrNotInLog, head.LogFrom+1, head.Batch)
	}
	err = h.send(ctx, catalog, number, false, &sent)
	return sent, err
}

func (h *Hub) send(ctx context.Context, catalog *Catalog, number int64, withMarkers bool, sent *Published) error {
	messages, stored, err := h.site.Outbound(ctx, number)
	if err != nil || len(messages) == 0 {
		return err
	}
	var markers []wire.Marker
	if withMarkers && stored != nil {
		if err := json.Unmarshal(stored, &markers); err != nil {
			return err
		}
	}
	packets, err := catalog.packets(messages, markers)
	if err != nil {
		return err
	}
	sent.Messages += len(packets) - len(markers)
	sent.Markers += len(markers)
	return h.broker.Publish(ctx, packets)
}
