package store

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// The log holds a message either as JSON or as a zstd frame. PostgreSQL's own compression would leave twice the bytes,
// and skips any row under 2 kB.

// minCompressed is the size under which a message has too little to repeat to be worth compressing.
const minCompressed = 1024

var zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// Neither constructor can fail with these options.
var (
	bodyEncoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(256<<10))
		return e
	})
	bodyDecoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil)
		return d
	})
)

// compressed returns copies of messages, with their bodies as the log holds them.
func compressed(messages []Message) []Message {
	stored := slices.Clone(messages)
	var scratch []byte
	for i, m := range messages {
		if len(m.Body) >= minCompressed {
			scratch = bodyEncoder().EncodeAll(m.Body, scratch[:0])
			stored[i].Body = slices.Clone(scratch)
		}
	}
	return stored
}

// decompress returns the JSON of a body that the log holds. It returns nil for nil.
func decompress(stored []byte) ([]byte, error) {
	if !bytes.HasPrefix(stored, zstdMagic) {
		return stored, nil
	}
	body, err := bodyDecoder().DecodeAll(stored, nil)
	if err != nil {
		return nil, fmt.Errorf("a message in the log is damaged: %w", err)
	}
	return body, nil
}
