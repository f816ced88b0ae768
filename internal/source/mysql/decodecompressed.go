package mysql

import (
	"compress/flate"
	"compress/zlib"
	"io"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidings/tidings/client/wire"
)

// uncompressedTypes gives the plain type for each of MariaDB's COMPRESSED ones, which go-mysql cannot parse. Their values are
// framed in the same way.
var uncompressedTypes = map[byte]byte{140: gomysql.MYSQL_TYPE_BLOB, 141: gomysql.MYSQL_TYPE_VARCHAR}

// replaceCompressedTypes edits the part of a table map that follows the table's name.
func replaceCompressedTypes(columns []byte) {
	count, _, start := gomysql.LengthEncodedInt(columns)
	types := columns[min(start, len(columns)):]
	for i, typ := range types[:min(count, uint64(len(types)))] {
		if plain, ok := uncompressedTypes[typ]; ok {
			types[i] = plain
		}
	}
}

// decompress reads the value of a COMPRESSED column. Its first byte is 0 if the rest is plain. Otherwise that byte says
// whether zlib's header is left out, and how many bytes of length precede the stream.
func decompress(stored string) (value string, ok bool) {
	const noHeader, lengthBytes = 8, 7
	if stored == "" || stored[0] == 0 {
		return strings.TrimPrefix(stored, "\x00"), true
	}
	stream := strings.NewReader(stored[min(1+int(stored[0]&lengthBytes), len(stored)):])
	reader := flate.NewReader(stream)
	if stored[0]&noHeader == 0 {
		var err error
		reader, err = zlib.NewReader(stream)
		if err != nil {
			return "", false
		}
	}
	plain, err := io.ReadAll(io.LimitReader(reader, wire.MaxRecordBytes+1))
	return string(plain), err == nil && len(plain) <= wire.MaxRecordBytes
}
