package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store/keyfile"
)

// Drafts are the definitions that are being prepared in an installation's console, at most one for each site.
// No process follows them.
type Drafts struct{ in Installation }

// Drafts returns the handle for the installation's drafts.
func (in Installation) Drafts() Drafts { return Drafts{in: in} }

// Draft is a site's definitions before they are applied. They may be incomplete, but they have a hub, whose name is the draft's.
type Draft struct {
	Version int    `json:"-"`    // counts the saves; 0 before the first
	Site    string `json:"site"` // the UID of the site that it changes; empty for a new site
	Base    int    `json:"base"` // the revision that it builds on; 0 for a new site
	config.Definitions
}

// ErrDraftChanged says that someone else saved or deleted a draft first.
var ErrDraftChanged = errors.New("the draft was changed meanwhile; look at it again")

// Get returns a draft. It fails with wire.ErrNotFound if there is none, and with ErrNoKey if another machine saved it.
func (h Drafts) Get(ctx context.Context, name string) (Draft, error) {
	row, err := queryOne[struct {
		Version int
		Body    []byte
	}](ctx, h.in.pool, `SELECT version, body FROM tidings_store.draft WHERE installation = $1 AND name = $2`, h.in.Name, name)
	if err != nil {
		return Draft{}, h.in.wrap(err)
	}
	text, err := h.decrypt(row.Body)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, keyfile.ErrNotReader) {
		return Draft{}, fmt.Errorf("draft %s %w", name, ErrNoKey)
	}
	if err != nil {
		return Draft{}, err
	}
	d := Draft{Version: row.Version}
	err = json.Unmarshal(text, &d)
	return d, err
}

func (h Drafts) decrypt(body []byte) ([]byte, error) {
	var envelope keyfile.Envelope
	if err := json.Unmarshal(body, &envelope); err != nil {
		return nil, err
	}
	key, err := keyfile.Locate(h.in.KeyFile).Load()
	if err != nil {
		return nil, err
	}
	return key.Decrypt(envelope)
}

func (h Drafts) encrypt(d Draft) ([]byte, error) {
	text, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	key, err := keyfile.Locate(h.in.KeyFile).LoadOrCreate()
	if err != nil {
		return nil, err
	}
	envelope, err := key.Encrypt(text, nil)
	if err != nil {
		return nil, err
	}
	return json.Marshal(envelope)
}

// Save stores a draft and raises its version. It fails with ErrDraftChanged unless the stored version is the draft's.
func (h Drafts) Save(ctx context.Context, d *Draft, author string) error {
	body, err := h.encrypt(*d)
	if err != nil {
		return err
	}
	statement := `
		UPDATE tidings_store.draft SET version = version + 1, author = $4, body = $5, saved_at = now()
		WHERE installation = $1 AND name = $2 AND version = $3`
	if d.Version == 0 {
		statement = `INSERT INTO tidings_store.draft VALUES ($1, $2, $3::int + 1, $4, now(), $5) ON CONFLICT DO NOTHING`
	}
	saved, err := h.in.pool.Exec(ctx, statement, h.in.Name, d.Hub.Name, d.Version, author, body)
	if err != nil {
		return h.in.wrap(err)
	}
	if saved.RowsAffected() == 0 {
		return ErrDraftChanged
	}
	d.Version++
	return nil
}

// Delete removes a draft, if there is one.
func (h Drafts) Delete(ctx context.Context, name string) error {
	_, err := h.in.pool.Exec(ctx, `DELETE FROM tidings_store.draft WHERE installation = $1 AND name = $2`, h.in.Name, name)
	return h.in.wrap(err)
}

// DraftInfo says who last saved a draft, and when.
type DraftInfo struct {
	Name    string
	Author  string
	SavedAt time.Time
}

// List returns the drafts, the latest first.
func (h Drafts) List(ctx context.Context) ([]DraftInfo, error) {
	all, err := queryAll[DraftInfo](ctx, h.in.pool,
		`SELECT name, author, saved_at FROM tidings_store.draft WHERE installation = $1 ORDER BY saved_at DESC`, h.in.Name)
	return all, h.in.wrap(err)
}
