package writer

import (
	"hash/maphash"
	"iter"

	"github.com/tidings/tidings/client/wire"
)

const sieveWords, sieveProbes = 1 << 21, 6 // 16 MiB

// sieve is a Bloom filter of rows' keys. It never forgets one, so it causes no false alarm. It takes
// an unseen key for a seen one about once in 10^8 at a million rows and once in 70 at 15 million,
// and for other keys in each run.
type sieve struct {
	seed maphash.Seed
	bits []uint64
}

func newSieve() *sieve { return &sieve{maphash.MakeSeed(), make([]uint64, sieveWords)} }

func (s *sieve) add(table uint32, key wire.Key) {
	for word, bit := range s.probes(table, key) {
		*word |= bit
	}
}

func (s *sieve) has(table uint32, key wire.Key) bool {
	for word, bit := range s.probes(table, key) {
		if *word&bit == 0 {
			return false
		}
	}
	return true
}

func (s *sieve) probes(table uint32, key wire.Key) iter.Seq2[*uint64, uint64] {
	return func(yield func(*uint64, uint64) bool) {
		sum := maphash.Comparable(s.seed, output{table, key.String()})
		for i := range uint64(sieveProbes) {
			at := sum + i*(sum>>32|1)
			if !yield(&s.bits[at/64%sieveWords], 1<<(at%64)) {
				return
			}
		}
	}
}
