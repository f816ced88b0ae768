package client

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Checkpoint keeps a Consumer's place, a short text, for as long as the consumer's data lasts.
type Checkpoint interface {
	// Load returns what was saved last, and "" if nothing was.
	Load(ctx context.Context) (string, error)

	// Save is called once the handlers have taken all that comes before a place. It may commit their
	// work together with the place, which then takes effect exactly once.
	Save(ctx context.Context, place string) error
}

// FileCheckpoint is the path of a file that keeps the place.
type FileCheckpoint string

// Load returns "" while there is no file.
func (f FileCheckpoint) Load(context.Context) (string, error) {
	text, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}

// Save replaces the file in one step, so that a crash leaves this place or an earlier one.
func (f FileCheckpoint) Save(_ context.Context, place string) error {
	next, err := os.CreateTemp(filepath.Dir(string(f)), filepath.Base(string(f))+".*")
	if err != nil {
		return err
	}
	_, err = next.WriteString(place)
	if err = errors.Join(err, next.Sync(), next.Close()); err == nil {
		err = os.Rename(next.Name(), string(f))
	}
	if err != nil {
		_ = os.Remove(next.Name())
	}
	return err
}
