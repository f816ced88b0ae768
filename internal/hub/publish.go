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
	for {
		// The definitions are read for each batch, since a column may be excluded while a backlog goes out.
		head, catalog, err := h.Current(ctx)
		if err != nil {
			return sent, err
		}
		due, err := h.site.Log().Unpublished(ctx, number, 1)
		if err != nil || len(due) == 0 {
			return sent, err
		}
		if head.Batch-number >= int64(h.limits.Waiting) {
			sent.HandedOver = true
			return sent, nil
		}
		batch := due[0]
		out, err := h.outbound(ctx, batch)
		if err != nil {
			return sent, err
		}
		if err := h.send(ctx, catalog, out, &sent); err != nil {
			return sent, err
		}
		if err := h.site.Log().SetPublished(ctx, batch.Number); err != nil {
			return sent, err
		}
		if batch.Number == number {
			return sent, nil
		}
	}
}

// Replay sends a logged batch's messages again. It does not send the markers, as they would replace newer ones.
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
	messages, _, err := h.site.Log().Outbound(ctx, number)
	if err != nil {
		return sent, err
	}
	err = h.send(ctx, catalog, outbound{messages: messages}, &sent)
	return sent, err
}

// outbound is what a batch publishes.
type outbound struct {
	batchID  string
	messages []store.Message
	markers  []byte
}

// outbound returns a batch's messages from the log, or from the cache if this process has just made the batch.
// Sealing encrypts the cached messages in place, so only one caller gets them, and a retry reads the log.
func (h *Hub) outbound(ctx context.Context, b store.Batch) (out outbound, err error) {
	if cached := h.cachedBatch.Load(); cached != nil && cached.batchID == b.ID {
		taken := h.cachedBatch.CompareAndSwap(cached, nil)
		if taken {
			return *cached, nil
		}
	}
	out.messages, out.markers, err = h.site.Log().Outbound(ctx, b.Number)
	return out, err
}

func (h *Hub) send(ctx context.Context, catalog *Catalog, out outbound, sent *Published) error {
	if len(out.messages) == 0 {
		return nil
	}
	var markers []wire.Marker
	if out.markers != nil {
		if err := json.Unmarshal(out.markers, &markers); err != nil {
			return err
		}
	}
	messages, err := catalog.stillPublished(out.messages)
	if err != nil {
		return err
	}
	packets, err := catalog.packets(messages, markers)
	if err != nil {
		return err
	}
	sent.Messages += len(packets) - len(markers)
	sent.Markers += len(markers)
	return h.broker.Publish(ctx, packets)
}
