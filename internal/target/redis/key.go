package redis

import (
	"strings"

	"github.com/tidings/tidings/client/wire"
)

const ledgerPrefix = "_tidings:"

var (
	escaper     = strings.NewReplacer("%", "%25", ":", "%3A")
	unescaper   = strings.NewReplacer("%25", "%", "%3A", ":")
	globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
)

func checkpointKey(subscriber string) string {
	return ledgerPrefix + escaper.Replace(subscriber) + ":checkpoint"
}

// namespaceKey names the hash that holds a namespace's entries.
func namespaceKey(subscriber, namespace string) string {
	return ledgerPrefix + escaper.Replace(subscriber) + ":notes:" + namespace
}

// rowKey joins the table's name and the key's parts. Each part is in its wire format, so bytes are base64.
func rowKey(table string, parts []wire.Value) string {
	for _, part := range parts {
		table += ":" + escaper.Replace(part.Text)
	}
	return table
}

// parseKey reverses rowKey.
func parseKey(table, key string) wire.Key {
	parts := strings.Split(key[len(table)+1:], ":")
	for i := range parts {
		parts[i] = unescaper.Replace(parts[i])
	}
	return parts
}
