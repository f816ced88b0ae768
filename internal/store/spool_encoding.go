package store

import (
	"encoding/binary"
	"errors"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// A spooled change is a byte with its Op and these flags, and then the parts that the flags name. Counts and lengths are
// varints. The log holds no events.
const (
	opMask    = 0x07
	hasEntity = 0x08 // it differs from the previous change's
	hasKey    = 0x10
	hasOld    = 0x20
	hasWatch  = 0x40
)

var errDamagedChunk = errors.New("a chunk of the spool is damaged; restore the store from a backup")

func encodeChanges(changes []source.Change) []byte {
	body := make([]byte, 0, 16*len(changes))
	entity := ""
	for _, c := range changes {
		flags := len(body)
		body = append(body, byte(c.Op&opMask))
		if c.Entity != entity {
			entity = c.Entity
			body[flags] |= hasEntity
			body = appendText(body, entity)
		}
		if c.Key != nil {
			body[flags] |= hasKey
			body = binary.AppendUvarint(body, uint64(len(c.Key)))
			for _, part := range c.Key {
				body = appendText(body, part)
			}
		}
		if c.Old != nil {
			body[flags] |= hasOld
			body = appendOld(body, c.Old)
		}
		if c.Table != "" || c.Values != "" {
			body[flags] |= hasWatch
			body = appendText(appendText(body, c.Table), c.Values)
		}
	}
	return body
}

func appendText(body []byte, text string) []byte {
	return append(binary.AppendUvarint(body, uint64(len(text))), text...)
}

func appendOld(body []byte, old map[string]*string) []byte {
	body = binary.AppendUvarint(body, uint64(len(old)))
	for name, value := range old {
		body = appendText(body, name)
		if value == nil {
			body = append(body, 0)
			continue
		}
		body = appendText(append(body, 1), *value)
	}
	return body
}

func decodeChanges(body []byte, count int) ([]source.Change, error) {
	d := chunkDecoder{body: body, text: string(body)}
	changes := make([]source.Change, 0, min(count, len(body)))
	entity := ""
	for d.at < len(body) && !d.damaged {
		flags := d.nextByte()
		if flags&hasEntity != 0 {
			entity = d.nextText()
		}
		c := source.Change{Entity: entity, Op: source.Op(flags & opMask)}
		if flags&hasKey != 0 {
			c.Key = make(wire.Key, d.nextCount())
			for i := range c.Key {
				c.Key[i] = d.nextText()
			}
		}
		if flags&hasOld != 0 {
			c.Old = d.nextOld()
		}
		if flags&hasWatch != 0 {
			c.Table = d.nextText()
			c.Values = d.nextText()
		}
		changes = append(changes, c)
	}
	if d.damaged || len(changes) != count {
		return nil, errDamagedChunk
	}
	return changes, nil
}

// chunkDecoder returns zero values past the end of its body, and notes that.
type chunkDecoder struct {
	body    []byte
	text    string // a copy of body, which all the decoded strings share
	at      int
	damaged bool
}

func (d *chunkDecoder) nextByte() byte {
	if d.at == len(d.body) {
		d.damaged = true
		return 0
	}
	d.at++
	return d.body[d.at-1]
}

// nextCount returns a number that is no larger than the rest of the body.
func (d *chunkDecoder) nextCount() int {
	count, size := binary.Uvarint(d.body[d.at:])
	if size <= 0 || count > uint64(len(d.body)-d.at-size) {
		d.damaged = true
		return 0
	}
	d.at += size
	return int(count)
}

func (d *chunkDecoder) nextText() string {
	length := d.nextCount()
	d.at += length
	return d.text[d.at-length : d.at]
}

func (d *chunkDecoder) nextOld() map[string]*string {
	old := map[string]*string{}
	for range d.nextCount() {
		name := d.nextText()
		old[name] = nil
		if d.nextByte() == 1 {
			old[name] = new(d.nextText())
		}
	}
	return old
}
