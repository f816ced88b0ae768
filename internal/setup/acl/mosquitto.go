package acl

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/tidings/tidings/internal/config"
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
	var text strings.Builder
	for _, a := range accounts {
		hash, err := a.passwordHash()
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&text, "%s:%s\n", a.Name, hash)
	}
	return text.String(), nil
}

const saltBytes = 12

func (a Account) passwordHash() (string, error) {
	if a.hash != "" {
		return a.hash, nil
	}
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // it never fails
	return saltedHash(a.Password, salt)
}

func saltedHash(password config.Secret, salt []byte) (string, error) {
	const iterations = 101
	hash, err := pbkdf2.Key(sha512.New, string(password), salt, iterations, sha512.Size)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("$7$%d$%s$%s", iterations, base64.StdEncoding.EncodeToString(salt), base64.StdEncoding.EncodeToString(hash)), nil
}
