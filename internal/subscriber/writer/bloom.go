package writer

import (
	"hash/maphash"
	"iter"

	"github.com/tidings/tidings/client/wire"
)

const bloomWords, bloomProbes = 1 << 21, 6 // 16 MiB

// bloomFilter is the set of row keys that Verify has seen. It has no false negatives, so no row is wrongly reported
// as extra. A false positive hides an extra row: about one in 10^8 at a million rows, and one in 70 at 15 million.
// Each run has a new seed, so it misses different rows.
type bloomFilter struct {
	seed maphash.Seed
	bits []uint64
}

func newBloomFilter() *bloomFilter {
	return &bloomFilter{seed: maphash.MakeSeed(), bits: make([]uint64, bloomWords)}
}

func (f *bloomFilter) add(table uint32, key wire.Key) {
	for word, bit := range f.probes(table, key) {
		*word |= bit
	}
}

func (f *bloomFilter) has(table uint32, key wire.Key) bool {
	for word, bit := range f.probes(table, key) {
		if *word&bit == 0 {
			return false
		}
	}
	return true
}

func (f *bloomFilter) probes(table uint32, key wire.Key) iter.Seq2[*uint64, uint64] {
	return func(yield func(*uint64, uint64) bool) {
		sum := maphash.Comparable(f.seed, rowRef{table: table, key: key.String()})
		for i := range uint64(bloomProbes) {
			at := sum + i*(sum>>32|1)
			if !yield(&f.bits[at/64%bloomWords], 1<<(at%64)) {
				return
			}
		}
	}
}
