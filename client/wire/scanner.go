package wire

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// scanner reads JSON in the form that a hub writes: no white space, and data without nested values. It is several
// times faster than a general decoder. It fails on any other text, valid or not, which is then left to that decoder.
type scanner struct {
	text   []byte
	at     int
	failed bool
}

// skip moves past a literal, and reports whether it was there.
func (s *scanner) skip(literal string) bool {
	end := s.at + len(literal)
	if s.failed || end > len(s.text) || string(s.text[s.at:end]) != literal {
		return false
	}
	s.at = end
	return true
}

func (s *scanner) skipByte(b byte) bool {
	if s.failed || s.peek() != b {
		return false
	}
	s.at++
	return true
}

func (s *scanner) expect(literal string) { s.failed = !s.skip(literal) }

func (s *scanner) expectByte(b byte) { s.failed = !s.skipByte(b) }

// peek returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	if s.at < len(s.text) {
		return s.text[s.at]
	}
	return 0
}

func (s *scanner) finished() bool { return !s.failed && s.at == len(s.text) }

// plainBytes marks the bytes that stand for themselves in a string, other than those beyond ASCII.
var plainBytes = func() (plain [256]bool) {
	for b := ' '; b < utf8.RuneSelf; b++ {
		plain[b] = b != '"' && b != '\\'
	}
	return plain
}()

// quoted returns a string with its quotes, and whether it has escapes.
func (s *scanner) quoted() (token []byte, escaped bool) {
	start := s.at
	s.expectByte('"')
	text := s.text
	ascii := true
	for i := s.at; i < len(text) && !s.failed; i++ {
		b := text[i]
		switch {
		case plainBytes[b]:
		case b == '"':
			s.at = i + 1
			token = text[start:s.at]
			s.failed = !ascii && !utf8.Valid(token) || escaped && !jsontext.Value(token).IsValid()
			return token, escaped
		case b == '\\':
			escaped = true
			i++
		case b >= utf8.RuneSelf:
			ascii = false
		default:
			s.failed = true
		}
	}
	s.failed = true
	return nil, false
}

// digits returns one or more digits.
func (s *scanner) digits() []byte {
	start := s.at
	for '0' <= s.peek() && s.peek() <= '9' {
		s.at++
	}
	s.failed = s.failed || s.at == start
	return s.text[start:s.at]
}

// natural reads a number without sign or fraction, of at most the given number of digits.
func (s *scanner) natural(maxDigits int) (n int64) {
	if s.skipByte('0') {
		return 0
	}
	digits := s.digits()
	s.failed = s.failed || len(digits) > maxDigits
	for _, digit := range digits {
		n = 10*n + int64(digit-'0')
	}
	return n
}

func (s *scanner) number() {
	s.skipByte('-')
	if !s.skipByte('0') {
		s.digits()
	}
	if s.skipByte('.') {
		s.digits()
	}
	if !s.skipByte('e') && !s.skipByte('E') {
		return
	}
	if !s.skipByte('+') {
		s.skipByte('-')
	}
	s.digits()
}

// scalar moves past any value but an object or an array, and reports whether it is a string with escapes.
func (s *scanner) scalar() (escaped bool) {
	switch s.peek() {
	case '"':
		_, escaped = s.quoted()
	case 'n':
		s.expect("null")
	case 't':
		s.expect("true")
	case 'f':
		s.expect("false")
	default:
		s.number()
	}
	return escaped
}

// object returns a copy of an object that has only scalars, and at least one.
func (s *scanner) object() jsontext.Value {
	start := s.at
	s.expectByte('{')
	for more := true; more; more = s.skipByte(',') {
		s.quoted()
		s.expectByte(':')
		s.scalar()
	}
	s.expectByte('}')
	return bytes.Clone(s.text[start:s.at])
}

func (s *scanner) op() Op {
	token, _ := s.quoted()
	if s.failed {
		return ""
	}
	for _, op := range [...]Op{Insert, Update, Delete, Leave} {
		if string(token[1:len(token)-1]) == string(op) {
			return op
		}
	}
	s.failed = true
	return ""
}

func (s *scanner) key() (key Key) {
	s.expectByte('[')
	for more := true; more; more = s.skipByte(',') {
		token, _ := s.quoted()
		if s.failed {
			return nil
		}
		key = append(key, unquote(token))
	}
	s.expectByte(']')
	return key
}

// entry reads a record's entry that carries its own data.
func (s *scanner) entry() (e Entry) {
	s.expect(`{"op":`)
	e.Op = s.op()
	s.expect(`,"type":`)
	e.Type = int(s.natural(9))
	s.expect(`,"key":`)
	e.Key = s.key()
	s.expect(`,"version":`)
	e.Version = s.natural(18)
	if s.skip(`,"data":`) {
		e.Data = s.object()
	}
	if s.skip(`,"old":`) {
		e.Old = s.object()
	}
	s.expectByte('}')
	return e
}

// scanMessage is decodeMessage for a payload in the hub's own form.
func scanMessage(payload []byte) (m Message, ok bool) {
	const opening = `,"entries":[`
	head, _, found := bytes.Cut(payload, []byte(opening))
	if !found {
		return Message{}, false
	}
	s := scanner{text: payload, at: len(head) + len(opening)}
	var buffer [MaxEntries]Entry
	entries := buffer[:0]
	for more := true; more; more = s.skipByte(',') {
		entries = append(entries, s.entry())
	}
	s.expect("]}")
	if !s.finished() {
		return Message{}, false
	}
	err := json.Unmarshal(append(head[:len(head):len(head)], '}'), &m)
	if err != nil || m.V == 0 {
		return Message{}, false
	}
	m.Entries = append([]Entry(nil), entries...)
	return m, true
}

// scanValues is decodeValues for data that has exactly the schema's columns, in order. The values share one string.
func (s Schema) scanValues(data jsontext.Value) (values []Value, ok bool) {
	in := scanner{text: data}
	text := string(data)
	values = make([]Value, len(s.Columns))
	separator := byte('{')
	for i := range s.Columns {
		in.expectByte(separator)
		separator = ','
		name, escaped := in.quoted()
		if in.failed || escaped || string(name[1:len(name)-1]) != s.Columns[i].Name {
			return nil, false
		}
		in.expectByte(':')
		start := in.at
		escaped = in.scalar()
		switch {
		case in.failed:
			return nil, false
		case escaped:
			values[i] = Value{Text: unquote(data[start:in.at]), Valid: true}
		case data[start] == '"':
			values[i] = Value{Text: text[start+1 : in.at-1], Valid: true}
		case data[start] != 'n':
			values[i] = Value{Text: text[start:in.at], Valid: true}
		}
	}
	in.expectByte('}')
	return values, len(values) > 0 && in.finished()
}
