package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store/keyfile"
)

// ErrNoKey says that this machine lacks the key to a revision.
var ErrNoKey = errors.New("is encrypted for a key that this process lacks")

// encryptedPrefix starts a revision's body. It keeps the body from being JSON, so that a process of an
// earlier release stalls, and does not take it for empty definitions.
const encryptedPrefix = "encrypted "

// EncryptedQuery stands for a query in an outline. It is no valid SQL.
const EncryptedQuery = "(encrypted)"

// encryptedBody is a revision as the store keeps it.
type encryptedBody struct {
	Outline  Revision         `json:"outline"`
	Envelope keyfile.Envelope `json:"envelope"`
}

// outline returns the names and shapes that apply needs to go on after a key is lost. It holds no free text,
// since a variable can put a secret in any.
func outline(r Revision) Revision {
	o := Revision{Entities: slices.Clone(r.Entities), Retired: r.Retired, Via: r.Via}
	for i := range o.Entities {
		e := &o.Entities[i]
		e.Description = ""
		if e.Query != "" {
			e.Query = EncryptedQuery
		}
		e.Watch = slices.Clone(e.Watch)
		for j, w := range e.Watch {
			if w.Keys != "" {
				e.Watch[j].Keys = EncryptedQuery
			}
		}
	}
	if r.Hub != nil {
		o.Hub = &config.Hub{Name: r.Hub.Name}
		for _, g := range r.Hub.Grants {
			o.Hub.Grants = append(o.Hub.Grants, config.Grant{Name: g.Name})
		}
	}
	for _, s := range r.Subscribers {
		o.Subscribers = append(o.Subscribers, config.Subscriber{Name: s.Name})
	}
	for _, s := range r.Promoted {
		o.Promoted = append(o.Promoted, config.Subscriber{Name: s.Name})
	}
	return o
}

// encryptBody encrypts a revision's JSON for a key and some other readers.
func encryptBody(key keyfile.Key, text []byte, others []keyfile.Reader) ([]byte, error) {
	var r Revision
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, err
	}
	envelope, err := key.Encrypt(text, others)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(encryptedBody{Outline: outline(r), Envelope: envelope})
	return append([]byte(encryptedPrefix), body...), err
}

// parseBody returns nil for a body in clear, as a store has before it is migrated.
func parseBody(body []byte) (*encryptedBody, error) {
	text, encrypted := bytes.CutPrefix(body, []byte(encryptedPrefix))
	if !encrypted {
		return nil, nil
	}
	parsed := new(encryptedBody)
	return parsed, json.Unmarshal(text, parsed)
}

// decodeRevision returns the revision in a body. With ErrNoKey it returns the outline.
func (s *Store) decodeRevision(number int, body []byte) (Revision, error) {
	encrypted, err := parseBody(body)
	if err != nil {
		return Revision{}, err
	}
	if encrypted != nil {
		body, err = s.decrypt(number, encrypted.Envelope)
	}
	if errors.Is(err, ErrNoKey) {
		encrypted.Outline.Number = number
		encrypted.Outline.Locked = true
		return encrypted.Outline, err
	}
	if err != nil {
		return Revision{}, err
	}
	r := Revision{Number: number}
	err = json.Unmarshal(body, &r)
	return r, err
}

// decrypt reads the key each time, so a running process finds one that has been replaced.
func (s *Store) decrypt(number int, envelope keyfile.Envelope) ([]byte, error) {
	const remedy = "copy the key from where it was applied, or run: tidings apply, which saves the file for this machine too " +
		"and loses no data"
	paths := keyfile.Locate(s.KeyFile)
	key, err := paths.Load()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("revision %d %w: it can read no key at %s; %s", number, ErrNoKey, strings.Join(paths, " or "), remedy)
	}
	if err != nil {
		return nil, err
	}
	text, err := key.Decrypt(envelope)
	if errors.Is(err, keyfile.ErrNotReader) {
		return nil, fmt.Errorf("revision %d %w: %s holds another key; %s", number, ErrNoKey, key.Path, remedy)
	}
	if err != nil {
		return nil, fmt.Errorf("revision %d is damaged: %w; restore the store, or move %s away and run: tidings apply",
			number, err, key.Path)
	}
	return text, nil
}

// encryptNext encrypts a new revision for this machine and the readers of the revision before it, so that
// applying on one machine never locks out the processes of another.
func (h Revisions) encryptNext(ctx context.Context, tx pgx.Tx, number int, text []byte) ([]byte, error) {
	key, err := keyfile.Locate(h.store.KeyFile).LoadOrCreate()
	if err != nil {
		return nil, err
	}
	row, err := queryOne[struct{ Body []byte }](ctx, tx,
		`SELECT body FROM tidings_store.revision WHERE site = $1 AND number = $2`, h.site, number-1)
	if err != nil && !errors.Is(err, wire.ErrNotFound) {
		return nil, err
	}
	previous, err := parseBody(row.Body)
	if err != nil {
		return nil, err
	}
	if previous == nil {
		return encryptBody(key, text, nil)
	}
	return encryptBody(key, text, previous.Envelope.Readers)
}

// revisionID names a row of the table revision.
type revisionID struct {
	Site   string
	Number int
}

// encryptClearRevisions covers every site, as one that nobody applies any more would keep its secrets for ever.
func (s *Store) encryptClearRevisions(ctx context.Context, key keyfile.Key) error {
	ids, err := queryAll[revisionID](ctx, s.pool,
		`SELECT site, number FROM tidings_store.revision WHERE NOT starts_with(body, $1)`, encryptedPrefix)
	if err != nil || len(ids) == 0 {
		return err
	}
	for _, id := range ids {
		if err := s.reencrypt(ctx, id, key); err != nil {
			return err
		}
	}
	// Rewriting the table takes the clear rows out of its files and statistics, and so out of physical backups.
	// VACUUM FULL would keep them while any older transaction is open. Only the table's owner may do either.
	_, err = s.pool.Exec(ctx, `
		DO $$ BEGIN
			ALTER TABLE tidings_store.revision ALTER body TYPE text USING body || '';
		EXCEPTION WHEN insufficient_privilege THEN NULL;
		END $$`)
	return err
}

// ForgetOtherKeys encrypts the site's revisions for this machine's key alone. Those that it cannot read stay as they are.
func (h Revisions) ForgetOtherKeys(ctx context.Context) (keyfile.Key, error) {
	key, err := keyfile.Locate(h.store.KeyFile).Load()
	if err != nil {
		return key, err
	}
	ids, err := queryAll[revisionID](ctx, h.pool, `SELECT site, number FROM tidings_store.revision WHERE site = $1`, h.site)
	if err != nil {
		return key, h.wrap(err)
	}
	for _, id := range ids {
		if err := h.store.reencrypt(ctx, id, key); err != nil {
			return key, h.wrap(err)
		}
	}
	return key, nil
}

// reencrypt encrypts a revision for one key, unless that key cannot read it.
func (s *Store) reencrypt(ctx context.Context, id revisionID, key keyfile.Key) error {
	row, err := queryOne[struct{ Body []byte }](ctx, s.pool,
		`SELECT body FROM tidings_store.revision WHERE site = $1 AND number = $2`, id.Site, id.Number)
	if err != nil {
		return err
	}
	encrypted, err := parseBody(row.Body)
	if err != nil {
		return err
	}
	text := row.Body
	if encrypted != nil {
		text, err = key.Decrypt(encrypted.Envelope)
	}
	if errors.Is(err, keyfile.ErrNotReader) {
		return nil
	}
	if err != nil {
		return err
	}
	body, err := encryptBody(key, text, nil)
	if err != nil {
		return err
	}
	_, err = s.pool.Exec(ctx, `UPDATE tidings_store.revision SET body = $3 WHERE site = $1 AND number = $2`, id.Site, id.Number, body)
	return err
}
