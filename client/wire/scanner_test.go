package wire

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	scannedData = `{"id":"1","name":"林\"\u00e9\ud83d\ude00","score":-0.5e+10,"ok":true,"no":false,"born":null,"n":10}`

	scannedMessage = `{"v":1,"hub":"h","epoch":"e","batch":70,"entity":"pupil","scope":"5101/07","schema":"s","entries":[` +
		`{"op":"update","type":31,"key":["1","é\n"],"version":70,"data":` + scannedData + `,"old":{"id":0}},` +
		`{"op":"leave","type":0,"key":["2"],"version":1}]}`
)

var scannedSchema = Schema{Columns: []Column{
	{Name: "id"}, {Name: "name"}, {Name: "score"}, {Name: "ok"}, {Name: "no"}, {Name: "born"}, {Name: "n"},
}}

// requireSameAsDecoder checks that whatever the scanner accepts, the decoder reads in the same way.
func requireSameAsDecoder(t *testing.T, text []byte) {
	if scanned, ok := scanMessage(text); ok {
		decoded, err := decodeMessage(text)
		require.NoError(t, err, "%s", text)
		require.Equal(t, decoded, scanned, "%s", text)
	}
	if scanned, ok := scannedSchema.scanValues(text); ok {
		decoded, err := scannedSchema.decodeValues(text)
		require.NoError(t, err, "%s", text)
		require.Equal(t, decoded, scanned, "%s", text)
	}
}

func TestTheScannerAgreesWithTheDecoderAfterAnyEditOfOneByte(t *testing.T) {
	_, ok := scanMessage([]byte(scannedMessage))
	require.True(t, ok)
	_, ok = scannedSchema.scanValues([]byte(scannedData))
	require.True(t, ok)
	for _, text := range [][]byte{[]byte(scannedMessage), []byte(scannedData)} {
		for i := range text {
			requireSameAsDecoder(t, text[:i])
			requireSameAsDecoder(t, slices.Concat(text[:i], text[i+1:]))
			for _, b := range []byte("\"\\{}[],:019.-+eEun \x00\n\x7f\x80\xff") {
				requireSameAsDecoder(t, slices.Concat(text[:i], []byte{b}, text[i:]))
				requireSameAsDecoder(t, slices.Concat(text[:i], []byte{b}, text[i+1:]))
			}
		}
	}
}

func FuzzScanner(f *testing.F) {
	f.Add([]byte(scannedMessage))
	f.Add([]byte(scannedData))
	f.Fuzz(requireSameAsDecoder)
}
