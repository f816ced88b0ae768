package writer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"os"
	"slices"
)

const digestSize = len(digest{})

// digestFile is a temporary file that is both sorted and a hash table, so it is written in one pass and searched with
// one read. Digests are spread evenly, and each lies in its home slot or soon after. An empty slot is all zeros.
type digestFile struct {
	file  *os.File
	count uint64 // at least the number of digests
}

// home returns the first slot in which a digest may lie. A fifth of the slots stay empty.
func (f *digestFile) home(d digest) int64 {
	slot, _ := bits.Mul64(binary.BigEndian.Uint64(d[:]), f.count+f.count/4)
	return int64(slot)
}

func (f *digestFile) has(d digest) (bool, error) {
	var block [32 * digestSize]byte
	for offset := f.home(d) * int64(digestSize); ; offset += int64(len(block)) {
		n, err := f.file.ReadAt(block[:], offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		for slot := range slices.Chunk(block[:n], digestSize) {
			stored := digest(slot)
			if stored == (digest{}) || compareDigests(stored, d) >= 0 {
				return stored == d, nil
			}
		}
		if n < len(block) {
			return false, nil
		}
	}
}

func (f *digestFile) close() {
	_ = f.file.Close()
	_ = os.Remove(f.file.Name()) // Windows removes no file that is open
}

// mergeDigests writes sorted digests and those of some files, count in all, to a new file.
func mergeDigests(sorted []digest, files []*digestFile, count uint64) (*digestFile, error) {
	file, err := os.CreateTemp("", "tidings-verify-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // a file without a name goes with the process, however that ends
	merged := &digestFile{file: file, count: count}
	sources := []digestSource{sliceSource(sorted)}
	for _, f := range files {
		sources = append(sources, f.source())
	}
	if err := merged.fill(sources); err != nil {
		merged.close()
		return nil, err
	}
	return merged, nil
}

// digestSource returns digests in order, and then zero ones.
type digestSource func() (digest, error)

func sliceSource(sorted []digest) digestSource {
	return func() (d digest, _ error) {
		if len(sorted) > 0 {
			d = sorted[0]
			sorted = sorted[1:]
		}
		return d, nil
	}
}

func (f *digestFile) source() digestSource {
	r := bufio.NewReaderSize(io.NewSectionReader(f.file, 0, 1<<62), 1<<16)
	var slot digest
	return func() (digest, error) {
		for {
			_, err := io.ReadFull(r, slot[:])
			if errors.Is(err, io.EOF) {
				return digest{}, nil
			}
			if err != nil || slot != (digest{}) {
				return slot, err
			}
		}
	}
}

func (f *digestFile) fill(sources []digestSource) (err error) {
	heads := make([]digest, len(sources))
	for i, next := range sources {
		heads[i], err = next()
		if err != nil {
			return err
		}
	}
	w := bufio.NewWriterSize(f.file, 1<<16) // keeps its first error for Flush
	var empty digest
	for slot := int64(0); ; slot++ {
		i := lowest(heads)
		if i < 0 {
			return w.Flush()
		}
		for home := f.home(heads[i]); slot < home; slot++ {
			_, _ = w.Write(empty[:])
		}
		_, _ = w.Write(heads[i][:])
		heads[i], err = sources[i]()
		if err != nil {
			return err
		}
	}
}

// lowest returns the index of the lowest digest that is not zero, or -1.
func lowest(digests []digest) int {
	at := -1
	for i, d := range digests {
		if d != (digest{}) && (at < 0 || compareDigests(d, digests[at]) < 0) {
			at = i
		}
	}
	return at
}
