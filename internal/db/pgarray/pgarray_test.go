package pgarray

import (
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
)

func appendQuoted(dst []byte, text string) ([]byte, error) {
	return strconv.AppendQuote(dst, text), nil
}

func TestAppendJSON(t *testing.T) {
	for literal, want := range map[string]string{
		`{}`:                       `[]`,
		`{a,"b \"c",NULL,"NULL"}`:  `["a","b \"c",null,"NULL"]`,
		`{{1,NULL},{"[","{3,4}"}}`: `[["1",null],["[","{3,4}"]]`,
		`[0:1]={1,2}`:              `["1","2"]`,
	} {
		got, err := AppendJSON([]byte("x:"), literal, wire.Text, appendQuoted)
		require.NoError(t, err, literal)
		assert.Equal(t, "x:"+want, string(got))
	}
}

func TestAppendJSONFails(t *testing.T) {
	for _, literal := range []string{"", "a", "{a", `{"a}`, "{a}b", "{a}}", "{a}{b}", "[0:1]"} {
		_, err := AppendJSON(nil, literal, wire.Text, appendQuoted)
		require.ErrorIs(t, err, errMalformed, literal)
	}
	unfit := errors.New("unfit")
	_, err := AppendJSON(nil, "{a,b}", wire.Text, func([]byte, string) ([]byte, error) { return nil, unfit })
	assert.ErrorIs(t, err, unfit)
}
