package standalone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/store/keyfile"
)

// Servers are the private servers of one folder.
type Servers struct {
	Folder Folder
	File   *config.File // the user's file, joined to the private servers
	First  bool         // the folder has not run before

	lock     *flock.Flock
	choices  choices
	password string
	running  []*localserver.Process
	broker   *localserver.Mosquitto
}

// Open locks a folder, chooses the servers, finds their programs and loads the config, which need not exist. It starts nothing.
func Open(ctx context.Context, folder Folder, configPath string) (*Servers, error) {
	configPath, err := filepath.Abs(configPath)
	if err != nil {
		return nil, err
	}
	named := config.Servers{NeedsBroker: true}
	if exists(configPath) {
		named, err = config.ReadServers(configPath)
		if err != nil {
			return nil, err
		}
	}
	lock, err := folder.lock(ctx)
	if err != nil {
		return nil, err
	}
	s := &Servers{Folder: folder, lock: lock}
	if err := s.configure(ctx, configPath, named); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (s *Servers) configure(ctx context.Context, configPath string, named config.Servers) error {
	earlier, err := s.Folder.readChoices()
	if err != nil {
		return err
	}
	s.First = earlier == choices{} && !s.Folder.hasStore()
	if earlier == (choices{}) && s.Folder.hasStore() && named.MQTT.URL != "" {
		// The folder has run, and has no record of a private broker. So the one in the config may be merely down.
		earlier.Broker = choice{Named: named.MQTT.URL.String()}
	}
	s.choices, err = s.Folder.choose(ctx, earlier, named)
	if err != nil {
		return err
	}
	s.choices.Config = configPath
	if err := s.reserve(); err != nil {
		return err
	}
	s.password, err = s.Folder.password()
	if err != nil {
		return err
	}
	if err := replaceFile(s.Folder.Config(), s.joinedConfig()); err != nil {
		return err
	}
	s.File, err = config.Load(s.Folder.Config())
	return err
}

// reserve finds the program and a port of each private server. Its error names every program that is missing.
func (s *Servers) reserve() error {
	var problems []error
	for _, server := range []struct {
		program string
		choice  *choice
	}{
		{program: "postgres", choice: &s.choices.Store},
		{program: "temporal", choice: &s.choices.Temporal},
		{program: "mosquitto", choice: &s.choices.Broker},
	} {
		if !server.choice.Private {
			continue
		}
		port, err := localserver.FreePort(server.choice.Port)
		server.choice.Port = port
		problems = append(problems, err, localserver.Require(server.program))
	}
	return errors.Join(problems...)
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

var globCharacters = regexp.MustCompile(`[*?[]`)

// joinedConfig returns a config that names the private servers and includes the user's file.
func (s *Servers) joinedConfig() []byte {
	literal := func(text string) string { return strconv.Quote(strings.ReplaceAll(text, "${", "$${")) }
	c := s.choices
	text := fmt.Appendf(nil, "# Written at each start of tidings standalone. It holds the passwords of the private servers.\n"+
		"standalone:\n  installation: %q\n  key_file: %s\n", c.Installation, literal(s.keyFile()))
	if c.Store.Private {
		text = fmt.Appendf(text, "  store: %q\n", string(localserver.PostgresURL(loopback(c.Store.Port), s.password, "postgres")))
	}
	if c.Temporal.Private {
		text = fmt.Appendf(text, "  temporal: {address: %q}\n", loopback(c.Temporal.Port))
	}
	if c.Broker.Private {
		text = fmt.Appendf(text, "  mqtt: {url: \"tcp://%s\", username: %q, password: %q}\n",
			loopback(c.Broker.Port), hubUser, string(s.brokerPassword()))
	}
	if exists(c.Config) {
		text = fmt.Appendf(text, "include: [%s]\n", literal(globCharacters.ReplaceAllString(c.Config, "[$0]")))
	}
	return text
}

// keyFile returns the folder's key for a private store. For another it returns the key that this user's "tidings run" would use,
// so that root's commands use that one too.
func (s *Servers) keyFile() string {
	if s.choices.Store.Private {
		return s.Folder.path("key")
	}
	paths := keyfile.Locate("")
	key, err := paths.Load()
	if err != nil { // apply makes it
		return paths[len(paths)-1]
	}
	return key.Path
}

// Describe says in a line each where the store, Temporal and the broker are, and whose they are.
func (s *Servers) Describe() []string {
	describe := func(title, address string, c choice) string {
		switch {
		case !c.Private:
			return fmt.Sprintf("%-9s %s, from the config", title, address)
		case c.Named != "":
			return fmt.Sprintf("%-9s %s, private, as nothing listened at %s when it was chosen", title, address, c.Named)
		}
		return fmt.Sprintf("%-9s %s, private", title, address)
	}
	lines := []string{
		describe("Store:", s.File.Store.String(), s.choices.Store),
		describe("Temporal:", s.File.Temporal.Address, s.choices.Temporal),
	}
	if s.File.MQTT != nil {
		lines = append(lines, describe("Broker:", s.File.MQTT.URL.String(), s.choices.Broker))
	}
	return lines
}

// Start starts the private servers on the folder's data.
func (s *Servers) Start(ctx context.Context) error {
	options := func(name string, c choice) localserver.Options {
		return localserver.Options{Port: c.Port, Folder: s.Folder.path(name)}
	}
	if c := s.choices.Store; c.Private {
		store, err := localserver.StartPostgresWithPassword(ctx, options("store", c), s.password)
		if err != nil {
			return err
		}
		if err := s.adopt(store.Process, c); err != nil {
			return err
		}
		if err := s.Remember(); err != nil { // with the store's installation, which a later start could not tell
			return err
		}
	}
	if c := s.choices.Temporal; c.Private {
		temporal, err := localserver.StartTemporal(ctx, localserver.TemporalOptions{Options: options("temporal", c)})
		if err != nil {
			return err
		}
		if err := s.adopt(temporal.Process, c); err != nil {
			return err
		}
	}
	if c := s.choices.Broker; c.Private {
		if err := s.startBroker(ctx, options("broker", c)); err != nil {
			return err
		}
		return s.adopt(s.broker.Process, c)
	}
	return nil
}

func (s *Servers) adopt(p *localserver.Process, c choice) error {
	s.running = append(s.running, p)
	if p.Port != c.Port {
		return errors.New("another program has just taken a port; start again")
	}
	return nil
}

// Remember makes the choice of servers hold for later starts.
func (s *Servers) Remember() error { return s.Folder.saveChoices(s.choices) }

// Supervise restarts a server that has died, until the context ends.
func (s *Servers) Supervise(ctx context.Context) { localserver.Supervise(ctx, s.running) }

// Close stops the servers cleanly and unlocks the folder, whose data stays.
func (s *Servers) Close() (err error) {
	for _, p := range s.running {
		err = errors.Join(err, p.Close())
	}
	return errors.Join(err, s.lock.Close())
}

// Joined returns the folder whose config stands for a user's file in other commands. It returns "" unless standalone runs
// that file now, or the file's store is the folder's.
func Joined(configPath string) (Folder, error) {
	folder, err := FolderOf(configPath)
	if err != nil {
		return "", err
	}
	saved, err := folder.readChoices()
	if err != nil || !sameConfig(saved.Config, configPath) {
		return "", err
	}
	if folder.IsRunning() {
		return folder, nil
	}
	if !saved.Store.Private {
		return "", nil
	}
	if !exists(configPath) {
		return folder, nil
	}
	named, err := config.ReadServers(configPath)
	if err != nil || named.Store != "" {
		return "", nil //nolint:nilerr // the command reports it when it loads the file
	}
	return folder, nil
}

// sameConfig allows for symbolic links among the folders, and for a file that does not exist.
func sameConfig(a, b string) bool {
	first, firstErr := os.Stat(filepath.Dir(a))
	second, secondErr := os.Stat(filepath.Dir(b))
	return firstErr == nil && secondErr == nil && os.SameFile(first, second) && filepath.Base(a) == filepath.Base(b)
}
