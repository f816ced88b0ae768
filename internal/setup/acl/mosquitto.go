package acl

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"
)

// MosquittoRules returns the text of an acl_file. A topic runs to the end of its line, and a scope holds
// no control character, so nothing needs quoting.
func MosquittoRules(accounts []Account) string {
	var text strings.Builder
	text.WriteString("# Made by: tidings acl mosquitto. What is not listed here is denied.\n")
	for _, a := range accounts {
		access := "read"
		if a.Publish {
			access = "readwrite"
		}
		fmt.Fprintf(&text, "\nuser %s\n", a.Name)
		for _, filter := range a.Filters {
			fmt.Fprintf(&text, "topic %s %s\n", access, filter)
		}
	}
	return text.String()
}

// MosquittoPasswords returns the text of a password_file, hashed as Mosquitto 2.0's mosquitto_passwd does it.
func MosquittoPasswords(accounts []Account) (string, error) {
	const iterations, saltBytes = 101, 12
	var text strings.Builder
	for _, a := range accounts {
		salt := make([]byte, saltBytes)
		_, _ = rand.Read(salt) // it never fails
		hash, err := pbkdf2.Key(sha512.New, string(a.Password), salt, iterations, sha512.Size)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&text, "%s:$7$%d$%s$%s\n", a.Name, iterations, base64.StdEncoding.EncodeToString(salt),
			base64.StdEncoding.EncodeToString(hash))
	}
	return text.String(), nil
}
