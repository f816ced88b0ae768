package writer

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
)

// keysInMemory digests take about 10 MiB.
const keysInMemory = 400_000

// digest stands for a row's key. Among a million million keys, the chance that two share one is below 1 in 10^14.
type digest [16]byte

func compareDigests(a, b digest) int { return bytes.Compare(a[:], b[:]) }

// keySet is a set of rows' keys of any size, in bounded memory. Past its limit it moves digests to temporary files.
// They are salted with a secret that is never written, so the files tell nothing about the keys.
type keySet struct {
	salt   string
	limit  int
	recent map[digest]struct{}
	files  []*digestFile // largest first; their number grows with the logarithm of the set's size
	buffer []byte

	// err is the first failure of a file. From then on has reports every key as present.
	err error
}

func newKeySet(limit int) *keySet {
	return &keySet{salt: rand.Text(), limit: limit, recent: map[digest]struct{}{}}
}

func (s *keySet) digestOf(table uint32, key wire.Key) digest {
	b := binary.BigEndian.AppendUint32(append(s.buffer[:0], s.salt...), table)
	for _, part := range key {
		b = appendText(b, part)
	}
	s.buffer = b
	sum := sha256.Sum256(b)
	return digest(sum[:len(digest{})])
}

func (s *keySet) add(table uint32, key wire.Key) {
	if s.err != nil {
		return
	}
	s.recent[s.digestOf(table, key)] = struct{}{}
	if len(s.recent) >= s.limit {
		s.fail(s.spill())
	}
}

func (s *keySet) has(table uint32, key wire.Key) bool {
	d := s.digestOf(table, key)
	if _, found := s.recent[d]; found || s.err != nil {
		return true
	}
	for _, file := range s.files {
		found, err := file.has(d)
		s.fail(err)
		if found || err != nil {
			return true
		}
	}
	return false
}

// spill moves the recent digests to a new file, together with those of the files that are no larger.
func (s *keySet) spill() error {
	sorted := slices.SortedFunc(maps.Keys(s.recent), compareDigests)
	clear(s.recent)
	count := uint64(len(sorted))
	kept := len(s.files)
	for kept > 0 && s.files[kept-1].count <= count {
		kept--
		count += s.files[kept].count
	}
	merged, err := mergeDigests(sorted, s.files[kept:], count)
	if err != nil {
		return err
	}
	for _, file := range s.files[kept:] {
		file.close()
	}
	s.files = append(s.files[:kept], merged)
	return nil
}

func (s *keySet) fail(err error) {
	if err != nil {
		s.err = fmt.Errorf("verify needs up to 40 bytes a row in temporary files; set TMPDIR to a writable directory with room: %w", err)
	}
}

func (s *keySet) close() {
	for _, file := range s.files {
		file.close()
	}
}
