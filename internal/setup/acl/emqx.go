package acl

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"
)

// EMQXRules returns the text of EMQX 5.8's acl.conf.
func EMQXRules(accounts []Account) string {
	var text strings.Builder
	text.WriteString("%% Made by: tidings acl emqx. The first rule that matches decides.\n")
	for _, a := range accounts {
		action := "subscribe"
		if a.Publish {
			action = "all"
		}
		filters := make([]string, len(a.Filters))
		for i, filter := range a.Filters {
			// EMQX would fill in ${clientid}, which a client chooses for itself.
			filters[i] = quoteErlang(strings.ReplaceAll(filter, "${", "${$}{"))
		}
		fmt.Fprintf(&text, "{allow, {username, %s}, %s, [%s]}.\n", quoteErlang(a.Name), action, strings.Join(filters, ", "))
	}
	return text.String() + "{deny, all}.\n"
}

var erlangEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// quoteErlang quotes text. Beyond ASCII it writes a binary, since a string is a list of code points and not of bytes.
func quoteErlang(text string) string {
	quoted := `"` + erlangEscapes.Replace(text) + `"`
	if strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return "<<" + quoted + "/utf8>>"
	}
	return quoted
}

// EMQXUsers returns a CSV file to import into a built-in database that hashes with sha256 and the salt as a suffix.
func EMQXUsers(accounts []Account) string {
	var text strings.Builder
	text.WriteString("user_id,password_hash,salt,is_superuser\n")
	for _, a := range accounts {
		salt := rand.Text()
		fmt.Fprintf(&text, "%s,%x,%s,false\n", a.Name, sha256.Sum256([]byte(string(a.Password)+salt)), salt)
	}
	return text.String()
}
