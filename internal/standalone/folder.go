// Package standalone runs the servers that a config has none for, with their data in one folder.
package standalone

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Folder is the absolute path of a data folder.
type Folder string

func (f Folder) path(names ...string) string {
	return filepath.Join(string(f), filepath.Join(names...))
}

// Config returns the path of the config that joins the user's file to the private servers.
func (f Folder) Config() string { return f.path("standalone.yaml") }

// FolderOf returns the folder that a config was last run with, or else NAME-data beside NAME.yaml. It may not exist.
func FolderOf(configPath string) (Folder, error) {
	configPath, err := filepath.Abs(configPath)
	if err != nil {
		return "", err
	}
	link, err := os.ReadFile(linkOf(configPath))
	if errors.Is(err, fs.ErrNotExist) {
		return defaultFolder(configPath), nil
	}
	if err != nil {
		return "", err
	}
	folder := strings.TrimSuffix(string(link), "\n")
	if _, err := os.Stat(folder); err != nil { // its disk may not be mounted yet
		return "", fmt.Errorf("%s names the data folder: %w; restore it, or delete that file", linkOf(configPath), err)
	}
	return Folder(folder), nil
}

func defaultFolder(configPath string) Folder {
	return Folder(strings.TrimSuffix(configPath, filepath.Ext(configPath)) + "-data")
}

func linkOf(configPath string) string {
	return filepath.Join(filepath.Dir(configPath), "."+filepath.Base(configPath)+".standalone")
}

// Link makes FolderOf return this folder for a config.
func (f Folder) Link(configPath string) error {
	configPath, err := filepath.Abs(configPath)
	if err != nil {
		return err
	}
	if f != defaultFolder(configPath) {
		return replaceFile(linkOf(configPath), []byte(f+"\n"))
	}
	if err := os.Remove(linkOf(configPath)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// lock creates the folder if needed, and keeps other processes from running it.
func (f Folder) lock(ctx context.Context) (*flock.Flock, error) {
	// Other users may traverse the folder, because under root the servers run as another user. Its contents are private.
	if err := os.MkdirAll(string(f), 0o711); err != nil {
		return nil, fmt.Errorf("%w; name a folder that you may write with --data", err)
	}
	lock := flock.New(f.path("lock"))
	waiting, cancel := context.WithTimeout(ctx, 300*time.Millisecond) // IsRunning holds the lock for a moment
	defer cancel()
	_, err := lock.TryLockContext(waiting, 20*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another process runs a site in %s; stop it, or choose another folder", f)
	}
	return lock, err
}

// IsRunning reports whether a process runs the folder.
func (f Folder) IsRunning() bool {
	lock := flock.New(f.path("lock"), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Close() }()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// hasStore reports whether a private store has been created in the folder.
func (f Folder) hasStore() bool {
	_, err := os.Stat(f.path("store", "data"))
	return !errors.Is(err, fs.ErrNotExist)
}

// password saves a new password before the store is created, so that a crash cannot leave a store whose password is unknown.
func (f Folder) password() (string, error) {
	path := f.path("password")
	saved, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	password := strings.TrimSpace(string(saved))
	if password != "" {
		return password, nil
	}
	if f.hasStore() {
		return "", fmt.Errorf("the store's password is missing; restore %s from a backup, or start in a new folder", path)
	}
	password = rand.Text()
	return password, replaceFile(path, []byte(password+"\n"))
}

// replaceFile writes a private file, which is whole after a power cut and to any reader.
func replaceFile(path string, text []byte) error {
	file, err := os.OpenFile(path+".new", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
