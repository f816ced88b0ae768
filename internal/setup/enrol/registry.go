package enrol

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"go.yaml.in/yaml/v3"

	"github.com/tidings/tidings/internal/config"
)

// The contents of a registry's folder.
const (
	GrantsFile  = "grants.yaml" // for the hub to include, and the only record of the tokens
	RevokedFile = "revoked.txt" // grants that a list does not bring back
	SitesFolder = "sites"       // a config for each grant
)

// Registry is a folder of enrolled grants, which one process at a time may open. Nothing is written before Save.
type Registry struct {
	folder  string
	lock    *flock.Flock
	grants  map[string]*grant
	revoked map[string]bool
	entry   string // the entry of "hubs" that the grants belong to; empty for "hub"
}

// grant holds text as a config file does, with "${" written as "$${".
type grant struct {
	Description string               `yaml:"description,omitempty"`
	Token       string               `yaml:"token"`
	Scope       string               `yaml:"scope,omitempty"`
	Entities    []string             `yaml:"entities,omitempty,flow"`
	Evolve      bool                 `yaml:"evolve,omitempty"`
	Others      map[string]yaml.Node `yaml:",inline"` // added by hand, such as hide and rate
}

// Open reads a folder, and makes it if it is not there. The caller closes the registry.
func Open(folder string) (*Registry, error) {
	if err := os.MkdirAll(filepath.Join(folder, SitesFolder), 0o700); err != nil {
		return nil, err
	}
	r := &Registry{folder: folder, lock: flock.New(filepath.Join(folder, ".lock")), grants: map[string]*grant{}, revoked: map[string]bool{}}
	locked, err := r.lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fmt.Errorf("another enrol is at work in %s; wait until it ends", folder)
	}
	if err := r.read(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close lets another process open the folder.
func (r *Registry) Close() { _ = r.lock.Close() }

func (r *Registry) read() error {
	revoked, err := config.ReadFile(filepath.Join(r.folder, RevokedFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for name := range strings.FieldsSeq(string(revoked)) {
		r.revoked[name] = true
	}
	path := filepath.Join(r.folder, GrantsFile)
	text, err := config.ReadYAML(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	type hubGrants struct{ Grants yaml.Node } // the library decodes a large map in quadratic time
	var file struct {
		Hub  hubGrants
		Hubs map[string]hubGrants
	}
	err = yaml.Unmarshal(text, &file)
	for name, hub := range file.Hubs {
		r.entry = name
		file.Hub = hub
	}
	if err != nil || len(file.Hubs) > 1 || file.Hub.Grants.Kind != yaml.MappingNode {
		return fmt.Errorf("%s is not a file of grants; restore it from a backup, or choose another folder", path)
	}
	for pair := range slices.Chunk(file.Hub.Grants.Content, 2) {
		name := pair[0].Value
		g := new(grant)
		err := pair[1].Decode(g)
		if err != nil || g.Token == "" || !config.IsName(name) || r.grants[name] != nil {
			return fmt.Errorf("%s:%d: this grant is damaged or appears twice; fix it, or restore the file from a backup", path,
				pair[0].Line)
		}
		if !r.revoked[name] { // a Save may have been cut short
			r.grants[name] = g
		}
	}
	return nil
}

// BelongTo makes Save write the grants under an entry of "hubs". It refuses a folder that has another entry's grants.
func (r *Registry) BelongTo(entry string) error {
	if r.entry != "" && r.entry != entry {
		return fmt.Errorf("%s has the grants of hub %s; give each hub a folder of its own", r.folder, r.entry)
	}
	r.entry = entry
	return nil
}

// Outcome tells what Enrol did, by the grants' names.
type Outcome struct {
	Added, Kept []string
	Changed     []string // these keep their tokens, and have another scope or other entities
	Revoked     []string // on the list, and left out
	Unlisted    []string // not on the list, and kept
}

// AllowEvolving lets the grants of some schools cover entities that evolve.
func (r *Registry) AllowEvolving(schools []School) {
	for _, s := range schools {
		if g := r.grants[s.Grant]; g != nil {
			g.Evolve = true
		}
	}
}

// Enrol gives each school a grant, and keeps the token of one that has it already. It refuses the
// name of a grant that the hub has from another file.
func (r *Registry) Enrol(schools []School, hub *config.Hub) (o Outcome, err error) {
	taken := map[string]string{}
	for _, g := range hub.Grants {
		taken[strings.ToLower(g.Name)] = g.Name
	}
	for name := range r.grants {
		taken[strings.ToLower(name)] = name
	}
	unlisted := maps.Clone(r.grants)
	for _, s := range schools {
		delete(unlisted, s.Grant)
		g := r.grants[s.Grant]
		scope := escapeVariables(string(s.Scope))
		if g != nil && s.Entities == nil {
			s.Entities = g.Entities
		}
		switch other := taken[strings.ToLower(s.Grant)]; {
		case r.revoked[s.Grant]:
			o.Revoked = append(o.Revoked, s.Grant)
			continue
		case g == nil && other != "":
			return o, fmt.Errorf(`the hub has a grant %s already; remove that, or give %s another name in a column "grant"`, other, s.Scope)
		case g == nil:
			g = &grant{Token: newToken()}
			o.Added = append(o.Added, s.Grant)
			r.grants[s.Grant] = g
		case g.Scope != scope || !slices.Equal(g.Entities, s.Entities):
			o.Changed = append(o.Changed, s.Grant)
		default:
			o.Kept = append(o.Kept, s.Grant)
		}
		g.Description = cmp.Or(escapeVariables(s.Description), g.Description)
		g.Scope = scope
		g.Entities = s.Entities
	}
	o.Unlisted = slices.Sorted(maps.Keys(unlisted))
	return o, nil
}

// Rotate gives one grant a new token.
func (r *Registry) Rotate(name string) error {
	g := r.grants[name]
	if g == nil {
		return r.unknown(name)
	}
	g.Token = newToken()
	return nil
}

// Revoke removes one grant. It stays out while its name is in RevokedFile.
func (r *Registry) Revoke(name string) error {
	if r.grants[name] == nil && !r.revoked[name] {
		return r.unknown(name)
	}
	delete(r.grants, name)
	r.revoked[name] = true
	return nil
}

func (r *Registry) unknown(name string) error {
	return fmt.Errorf("%s has no grant %q; check the name and the folder", filepath.Join(r.folder, GrantsFile), name)
}

// newToken returns a token of 130 random bits. The prefix lets a scanner for secrets find it.
func newToken() string { return "tdg_" + rand.Text() }

func escapeVariables(text string) string { return strings.ReplaceAll(text, "${", "$${") }
