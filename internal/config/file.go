// Package config reads tidings.yaml: the settings of a process, and the definitions that apply
// saves as a revision.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// File is a config file with all that it includes, its defaults filled in.
type File struct {
	Settings
	Definitions
	Hubs    []NamedHub `json:"hubs"`    // in place of Hub; Sites divides the file by them
	Include []string   `json:"include"` // files or patterns, relative to this file

	places places
	hubKey string // for a site of a file with Hubs, the path of its hub
}

// Settings belong to one process and are never stored.
type Settings struct {
	Installation string `json:"installation" config:"nonempty"` // default: that of the file's sites

	Store       URL      `json:"store" config:"nonempty"`
	KeyFile     string   `json:"key_file" config:"nonempty"` // holds the key to the store's revisions
	Temporal    Temporal `json:"temporal"`
	MQTT        *MQTT    `json:"mqtt"`
	Listen      string   `json:"listen" config:"nonempty"`
	AdminListen string   `json:"admin_listen" config:"nonempty"`

	ListenTLS *Certificate `json:"listen_tls" config:"nonempty"` // serves HTTPS on both addresses
	FeedTLS   *TLS         `json:"feed_tls"`                     // for reading other hubs' feeds

	Standalone *Standalone `json:"standalone"`
}

// DefaultInstallation is the installation of a file with settings alone. No site can have this name.
const DefaultInstallation = "_default"

// Temporal says where workflows run.
type Temporal struct {
	Address   string `json:"address" config:"nonempty"`
	Namespace string `json:"namespace" config:"nonempty"`
	TLS       *TLS   `json:"tls" config:"nonempty"`
	APIKey    Secret `json:"api_key"` // sent only over TLS, which it turns on
	UI        string `json:"ui"`      // the address of its web UI, for the console's links
}

// MQTT says how to reach the broker.
type MQTT struct {
	URL      URL    `json:"url"`
	Username string `json:"username"`
	Password Secret `json:"password"`
	TLS      *TLS   `json:"tls"`

	Subscribers *MQTTAccount `json:"subscribers"` // for the file's subscribers, when theirs is not the hub's
}

// MQTTAccount is a second login at a broker. Without a URL it uses the URL and the TLS settings of MQTT.
type MQTTAccount struct {
	URL      URL    `json:"url"`
	Username string `json:"username"`
	Password Secret `json:"password"`
	TLS      *TLS   `json:"tls"`
}

// Error lists all that is wrong with a file, each problem with its place and remedy.
type Error struct{ Problems []string }

func (e *Error) Error() string { return summarize(strings.Join(e.Problems, "\n")) }

// Load reads and validates a file. Every failure is an *Error.
func Load(name string) (*File, error) {
	f := &File{places: places{"": {file: name, line: 1}}}
	d := decoder{places: f.places}
	d.include(f, name, map[string]bool{})
	if len(d.problems) == 0 {
		f.usePrivateServers()
		f.fillDefaults()
		v := validator{File: f, problems: f.validate()}
		v.resolveFile("key_file", &f.KeyFile)
		v.tls()
		if f.Temporal.UI != "" {
			v.url("temporal.ui", URL(f.Temporal.UI), "http", "https")
		}
		d.problems = v.problems
	}
	if len(d.problems) > 0 {
		return nil, &Error{Problems: d.problems}
	}
	return f, nil
}

// Locate prefixes a problem with the file and line of a key, such as "hub.entities.student".
func (f *File) Locate(path, problem string) string {
	return f.places.locate(f.asWritten(path), problem)
}

// include decodes one file into f, and then the files that it names.
func (d *decoder) include(f *File, name string, seen map[string]bool) {
	if d.stopped || seen[filepath.Clean(name)] {
		return
	}
	seen[filepath.Clean(name)] = true
	d.file = name
	f.Include = nil
	root, err := d.read(name, len(seen))
	if err != nil {
		d.report(err.Error())
		return
	}
	d.decode(root, reflect.ValueOf(f).Elem(), "")
	where := d.places["include"]
	for _, pattern := range f.Include {
		if d.stopped {
			return
		}
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(filepath.Dir(name), pattern)
		}
		matches, _ := filepath.Glob(pattern)
		if len(matches) == 0 {
			d.report(fmt.Sprintf("%s: include: no file matches %s; paths are relative to this file", where, pattern))
		}
		for _, match := range matches {
			d.include(f, match, seen)
		}
	}
}

// read parses one file. files counts those read so far, this one included. It stops the decoder if together they pass a limit.
func (d *decoder) read(name string, files int) (*yaml.Node, error) {
	text, err := ReadYAML(name)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, fmt.Errorf("%w; name a config with -c, or draft one with: tidings init URL", err)
	}
	if err != nil {
		return nil, err
	}
	root, err := parse(name, text)
	if err != nil {
		return nil, err
	}
	d.exclamations = findExclamations(string(text))
	d.fileBytes += len(text)
	d.nodes += countNodes(root, map[*yaml.Node]int{})
	switch {
	case files > maxFiles || d.fileBytes > MaxFileBytes:
		d.stop(root, "", "the config has more than %d files or %d MiB; include less, or divide it among sites", maxFiles, MaxFileBytes>>20)
	case d.nodes > maxNodes:
		d.stop(root, "", "the config expands to more than %d keys and values; use fewer aliases, or divide it among sites", maxNodes)
	}
	return root, nil
}

func parse(name string, text []byte) (*yaml.Node, error) {
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		switch err := documents.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			if line, problem := fullWidthCause(string(text)); problem != "" {
				return nil, fmt.Errorf("%s:%d: %s", name, line, problem)
			}
			return nil, fmt.Errorf("%s:%s; %s", name, syntaxError(err), syntaxRemedy(string(text), err))
		case isNull(doc.Content[0]):
		case len(root.Content) > 0:
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here; remove the '---'", name, doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

var (
	yamlError   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	fromParser  = regexp.MustCompile(`^did not find expected (',' or|'-'|<document|key|node)`)
	fromScanner = regexp.MustCompile(`^(found|could not find|mapping values)`)
)

// syntaxError formats the line, if it is known, and the cause.
func syntaxError(err error) string {
	line, cause := splitSyntaxError(err)
	if line == 0 {
		return " " + cause
	}
	return fmt.Sprintf("%d: %s", line, cause)
}

// syntaxRemedy names the causes that an editor does not show.
func syntaxRemedy(text string, err error) string {
	line, _ := splitSyntaxError(err)
	lines := strings.Split(text, "\n")
	switch {
	case line == 0 && strings.Contains(text, "\x00"):
		return "it has UTF-16 without a byte order mark, which PowerShell's >> appends; save it as UTF-8"
	case line > 0 && line <= len(lines) && strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t"):
		return "the line starts with a tab, so indent with spaces"
	}
	return "save it as UTF-8, indent with spaces, and quote values that hold ': ', '#' or '${'"
}

// splitSyntaxError returns zero for an unknown line. The YAML library counts its parser's lines from zero, and leaves
// the number out for an error on the first line.
func splitSyntaxError(err error) (line int, cause string) {
	m := yamlError.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(m[1]) // zero for none
	if fromParser.MatchString(m[2]) || line == 0 && fromScanner.MatchString(m[2]) {
		line++
	}
	return line, m[2]
}

func (f *File) fillDefaults() {
	f.Listen = cmp.Or(f.Listen, "127.0.0.1:8480")
	f.Temporal.Address = cmp.Or(f.Temporal.Address, DefaultTemporal)
	f.Temporal.Namespace = cmp.Or(f.Temporal.Namespace, "default")

	var databases []URL // where the store may go by default
	switch {
	case len(f.Hubs) > 0:
		f.fillHubs()
		for _, h := range f.Hubs {
			databases = append(databases, h.Source)
		}
	case f.Hub != nil:
		f.Hub.fillDefaults()
		databases = []URL{f.Hub.Source}
		for i := range f.Subscribers {
			if f.Subscribers[i].Hub == f.Hub.Name {
				f.Subscribers[i].Hub = ""
			}
		}
	default:
		for _, s := range f.Subscribers {
			databases = append(databases, s.Target)
		}
	}
	databases = slices.Compact(databases)
	if f.Store == "" && len(databases) == 1 && databases[0].Scheme() == "postgres" {
		f.Store = databases[0]
	}
}
