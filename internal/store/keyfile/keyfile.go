// Package keyfile keeps a machine's key in a file, and encrypts text for the keys of several machines.
package keyfile

import (
	"bytes"
	"cmp"
	"crypto/hpke"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"github.com/tidings/tidings/internal/config"
)

// Variable is the environment variable that names the key's file where the config does not.
const Variable = "TIDINGS_KEY_FILE"

const (
	// systemFile is shared by an administrator's commands and the service, which runs in serviceGroup.
	systemFile   = "/etc/tidings/key"
	serviceGroup = "tidings"

	minBytes = 32
	maxBytes = 4096
)

// ErrUnusable says that a key's file exists, and gives no key.
var ErrUnusable = errors.New("cannot use the key")

// Key is one machine's private key.
type Key struct {
	Path    string
	private hpke.PrivateKey
}

// Paths are the files that may hold the key, in the order in which they are tried.
type Paths []string

// Locate returns the configured file, or else the one that Variable names, or else the machine's and the user's.
func Locate(configured string) Paths {
	if named := cmp.Or(configured, os.Getenv(Variable)); named != "" {
		absolute, _ := filepath.Abs(named) // empty if the working folder is gone
		return Paths{cmp.Or(absolute, named)}
	}
	if folder, err := os.UserConfigDir(); err == nil {
		return Paths{systemFile, filepath.Join(folder, "tidings", "key")}
	}
	if u, err := user.Current(); err == nil && u.HomeDir != "" {
		return Paths{systemFile, filepath.Join(u.HomeDir, ".config", "tidings", "key")}
	}
	return Paths{systemFile}
}

// Load returns the first key that this user may read, or fs.ErrNotExist.
func (paths Paths) Load() (Key, error) {
	for i, path := range paths {
		key, err := read(path)
		ownedByOthers := errors.Is(err, fs.ErrPermission) && i < len(paths)-1
		if errors.Is(err, fs.ErrNotExist) || ownedByOthers {
			continue
		}
		if err != nil {
			return Key{}, fmt.Errorf("%w: %w; fix or restore the file, or delete it and run: tidings apply", ErrUnusable, err)
		}
		return key, nil
	}
	return Key{}, fs.ErrNotExist
}

func read(path string) (Key, error) {
	file, err := os.Open(path)
	if err != nil {
		return Key{}, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(config.TextReader(file), maxBytes+1))
	if err != nil {
		return Key{}, err
	}
	secret := bytes.TrimSpace(text)
	if len(secret) < minBytes || len(text) > maxBytes {
		return Key{}, fmt.Errorf("%s must hold %d to %d random characters", path, minBytes, maxBytes)
	}
	private, err := kem.DeriveKeyPair(secret)
	return Key{Path: path, private: private}, err
}

// LoadOrCreate makes a key if there is none, at the first path that takes it. Only the last path's folder is made.
func (paths Paths) LoadOrCreate() (Key, error) {
	key, err := paths.Load()
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	for _, path := range paths[:len(paths)-1] {
		if err := create(path); err != nil {
			continue // this user may not write there
		}
		return paths.Load()
	}
	last := paths[len(paths)-1]
	if err := os.MkdirAll(filepath.Dir(last), 0o700); err != nil {
		return Key{}, cannotCreate(last, err)
	}
	if err := create(last); err != nil {
		return Key{}, cannotCreate(last, err)
	}
	return paths.Load()
}

func cannotCreate(path string, err error) error {
	return fmt.Errorf(`cannot make the key %s, which encrypts the revisions: %w; write the output of "openssl rand -hex 32" `+
		`to that file, or name a lasting, writable one with "key_file" or %s`, path, err, Variable)
}

// create writes a new key's file atomically, and does not replace one that another process made first.
func create(path string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".key-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.WriteString(rand.Text() + rand.Text() + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if path == systemFile {
		shareWithService(draft.Name())
	}
	err = os.Link(draft.Name(), path)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(draft.Name(), path) // the file system has no hard links
}

// shareWithService leaves the file private if the group is missing, or if this user may not give the file to it.
func shareWithService(path string) {
	group, err := user.LookupGroup(serviceGroup)
	if err != nil {
		return
	}
	id, err := strconv.Atoi(group.Gid)
	if err != nil {
		return
	}
	if err := os.Chown(path, -1, id); err != nil {
		return
	}
	_ = os.Chmod(path, 0o640) // a service that cannot read it says so
}
