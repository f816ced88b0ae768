package client

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Checkpoint keeps a Consumer's position, a short text, for as long as the consumer's data lasts.
type Checkpoint interface {
	// Load returns what was saved last, and "" if nothing was.
	Load(ctx context.Context) (string, error)

	// Save is called once the handlers have processed all that comes before a position. It may commit their
	// work together with the position, which then takes effect exactly once.
	Save(ctx context.Context, position string) error
}

// FileCheckpoint is the path of a file that keeps the position.
type FileCheckpoint string

// Load returns "" while there is no file.
func (f FileCheckpoint) Load(context.Context) (string, error) {
	text, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}

// Save replaces the file in one step, so that a crash leaves this position or an earlier one.
func (f FileCheckpoint) Save(_ context.Context, position string) error {
	temporary, err := os.CreateTemp(filepath.Dir(string(f)), filepath.Base(string(f))+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary.Name()) }() // there is nothing to remove after the rename
	_, err = temporary.WriteString(position)
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), string(f))
}
