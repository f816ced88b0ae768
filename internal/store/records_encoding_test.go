package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
)

var sampleLayout = newLayout([]wire.Column{{Name: "id"}, {Name: `名"`}, {Name: "at"}})

func FuzzCompactDataExpandsToTheSameBytes(f *testing.F) {
	for _, value := range []string{
		`null`, `"null"`, `""`, `"`, ``, `0`, `-12.50`, `1e5`, `true`, `"007"`, `"2026-01-01T00:00:01.000001Z"`, `"c4ca4238a0b"`,
		`"C4CA"`, `"12a-"`, `"林\n\"x\""`, `[1,"2"]`, `{"x":1,"at":{"y":2,"名\"":3}}`, `",\"at\":"`, `"1234567890123456789012345x"`,
	} {
		f.Add(value, "1", `"a"`)
		f.Add("1", value, value)
	}
	f.Fuzz(func(t *testing.T, id, name, at string) {
		data := `{"id":` + id + `,"名\"":` + name + `,"at":` + at + `}`
		stored := sampleLayout.appendCompact(nil, []byte(data))
		require.True(t, isCompact(stored))
		expanded, err := sampleLayout.expand(stored)
		require.NoError(t, err)
		require.Equal(t, data, string(expanded))
	})
}

func TestDataOfAnotherLayoutStaysJSON(t *testing.T) {
	for _, data := range []string{`{}`, `{"id":1}`, `{"id":1,"at":2}`, `{"at":1,"名\"":2,"id":3}`, `[1]`} {
		require.Equal(t, "x"+data, string(sampleLayout.appendCompact([]byte("x"), []byte(data))))
	}
}

func TestDamagedDataIsAnError(t *testing.T) {
	stored := sampleLayout.appendCompact(nil, []byte(`{"id":123,"名\"":"a rather long name","at":null}`))
	for n := 1; n < len(stored); n++ {
		_, err := sampleLayout.expand(stored[:n])
		require.ErrorIs(t, err, errDamagedRecord)
	}
	_, err := sampleLayout.expand(append(stored, 0))
	require.ErrorIs(t, err, errDamagedRecord)

	body := compressed([]Message{{Body: make([]byte, minCompressed)}})[0].Body
	_, err = decompress(body[:len(body)-1])
	require.ErrorContains(t, err, "damaged")
}
