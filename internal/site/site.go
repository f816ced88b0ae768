// Package site opens the site that a config file describes, and wires its store, source, hub, feed and subscribers.
// Package admin changes a site, and package status reports on it. None of the three starts a workflow.
package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/hub/broker"
	"github.com/tidings/tidings/internal/hub/feed"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/relay"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

// MaxParallel is how many subscribers one command deals with at a time.
const MaxParallel = 8

// RequestTimeout is how long a command waits for one server's answer.
const RequestTimeout = 5 * time.Second

// Engines open a source or a target by its URL's scheme, without connecting yet.
type Engines struct {
	Source func(source.Options) (source.Source, error)
	Target func(def config.Subscriber, site string, store config.URL) (target.Target, error)
}

// Site is a file's settings with its latest revision's definitions. It is safe for concurrent use.
type Site struct {
	File     *config.File
	Store    store.Site
	Revision store.Revision // the latest when the site was opened
	Broker   *client.Broker // nil without mqtt
	Ignored  []string       // the promoted subscribers that the file on disk still has; File lacks them

	// Nil or zero in a site without a hub.
	Source source.Source
	Hub    *hub.Hub
	Feed   feed.Feed

	installation *Installation // nil if the site has connections of its own to the store

	engines   Engines
	publisher *broker.Publisher
	latest    *atomic.Pointer[Site] // what Current last returned; shared by every copy

	forEngines *engineCache // likewise shared
}

// Open returns the site that a file of one site has been applied as, in a store of this program's format.
func Open(ctx context.Context, file *config.File, engines Engines) (*Site, error) {
	return New(file, engines).open(ctx)
}

func (s *Site) open(ctx context.Context) (*Site, error) {
	if err := s.openApplied(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Site) openApplied(ctx context.Context) error {
	if err := s.OpenStore(ctx); err != nil {
		return err
	}
	if err := s.Store.CheckFormat(ctx); err != nil {
		return err
	}
	return s.OpenHub(s.Revision.Hub)
}

// Draft returns a site for checking and applying a file: its source is the file's, and its Revision
// has the number 0 if there is none yet. Its store may be of an earlier format, and its Revision Locked.
func Draft(ctx context.Context, file *config.File, engines Engines) (*Site, error) {
	return New(file, engines).draft(ctx)
}

func (s *Site) draft(ctx context.Context) (*Site, error) {
	err := s.OpenStore(ctx)
	if err != nil && !errors.Is(err, store.ErrNotApplied) && !errors.Is(err, store.ErrNoKey) {
		s.Close()
		return nil, err
	}
	if err := s.OpenHub(s.File.Hub); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// New returns a site that has opened nothing yet. Open and Draft call OpenStore and OpenHub on it.
func New(file *config.File, engines Engines) *Site {
	return &Site{
		File: file, Broker: BrokerOf(file.Settings), engines: engines, latest: new(atomic.Pointer[Site]), forEngines: new(engineCache),
	}
}

// OpenStore opens the store, and reads the file's latest revision.
func (s *Site) OpenStore(ctx context.Context) error {
	st, err := s.connect()
	if err != nil {
		return err
	}
	s.Store, err = st.FindSite(ctx, s.File.Definitions)
	if s.installation != nil {
		s.Store.Installation = s.installation.Store.Name
	}
	if err != nil {
		return err
	}
	s.Revision, err = s.Store.Revisions().Latest(ctx)
	s.dropPromoted()
	return err
}

func (s *Site) connect() (*store.Store, error) {
	if s.installation != nil {
		return s.installation.Store.Store, nil
	}
	return newStore(s.File.Settings)
}

// dropPromoted replaces File with a copy that lacks the subscribers which the site has promoted.
func (s *Site) dropPromoted() {
	var rest []config.Subscriber
	for _, def := range s.File.Subscribers {
		if s.Revision.IsPromoted(def.Name) {
			s.Ignored = append(s.Ignored, def.Name)
		} else {
			rest = append(rest, def)
		}
	}
	if len(rest) < len(s.File.Subscribers) {
		s.File = new(*s.File)
		s.File.Subscribers = rest
	}
}

// OpenHub wires the source, the hub and the feed of a definition, which may be nil.
func (s *Site) OpenHub(def *config.Hub) error {
	if def == nil {
		return nil
	}
	src, err := s.openSource(def)
	if err != nil {
		return err
	}
	s.Source = src
	s.publisher = broker.NewPublisher(*s.Broker)
	s.Hub = hub.New(s.Store, s.Source, s.publisher, hub.DefaultLimits)
	s.Feed = feed.New(s.Store, s.Hub)
	return nil
}

func (s *Site) openSource(def *config.Hub) (source.Source, error) {
	if def.Follow == nil {
		return s.engines.Source(source.Options{URL: def.Source, Hub: def.Name, Capture: def.Capture})
	}
	upstream := s.FeedOf(config.Subscriber{Feed: def.Follow.Feed, Token: def.Follow.Token})
	return relay.New(*def, upstream, s.Store.Store), nil
}

// Current returns the site as of its latest revision. The result shares the connections of s, so callers close only s.
func (s *Site) Current(ctx context.Context) (*Site, error) {
	number, err := s.Store.Revisions().LatestNumber(ctx)
	latest := cmp.Or(s.latest.Load(), s)
	if err != nil || number == latest.Revision.Number {
		return latest, err
	}
	latest = new(*s)
	latest.Revision, err = s.Store.Revisions().Latest(ctx)
	if err != nil {
		return s, err
	}
	s.latest.Store(latest)
	return latest, nil
}

// Close ends the site's connections.
func (s *Site) Close() {
	if s.Source != nil {
		s.Hub.Close()
		s.publisher.Close()
		s.Source.Close()
	}
	if s.Store.Store != nil && s.installation == nil {
		s.Store.Close()
	}
}

// Engine returns a subscriber's engine, which the caller closes.
func (s *Site) Engine(def config.Subscriber) (*writer.Engine, error) {
	t, err := s.engines.Target(def, s.Store.Name, s.File.Store)
	if err != nil {
		return nil, err
	}
	e := writer.New(def, s.FeedOf(def), t)
	e.Site = s.home(def)
	e.Writers = &s.forEngines.writers
	return e, nil
}

// With opens a subscriber's engine, calls use with it, and closes it. A wildcard rule stands for the hub's current entities.
func (s *Site) With(def config.Subscriber, use func(*writer.Engine) error) error {
	e, err := s.Engine(def)
	if err != nil {
		return err
	}
	defer e.Close()
	return use(s.expanded(e))
}

// expanded returns the engine for the hub's entities or, while the hub cannot be asked, for those that the target has.
// If neither answers it returns e, whose user then meets the failure.
func (s *Site) expanded(e *writer.Engine) *writer.Engine {
	hasHub := e.Def.Feed != "" || s.Revision.Hub != nil
	if !e.Declared.HasWildcard() || !hasHub {
		return e
	}
	for _, expand := range []func(context.Context) (*writer.Engine, error){e.Current, e.AsLoaded} {
		ctx, stop := context.WithTimeout(context.Background(), RequestTimeout)
		expanded, err := expand(ctx)
		stop()
		if err == nil {
			return expanded
		}
	}
	return e
}

// Subscribers returns the applied subscribers with these names, or all of them if none is named.
func (s *Site) Subscribers(names ...string) ([]config.Subscriber, error) {
	if len(names) == 0 {
		return s.Revision.Subscribers, nil
	}
	var found []config.Subscriber
	for _, name := range names {
		i := slices.IndexFunc(s.Revision.Subscribers, func(def config.Subscriber) bool { return def.Name == name })
		if s.Revision.IsPromoted(name) {
			return nil, &config.Error{Problems: []string{store.PromotedText(name)}}
		}
		if i < 0 {
			return nil, &config.Error{Problems: []string{fmt.Sprintf(
				"revision %d has no subscriber %q; check the name, or add it to the file and run: tidings apply", s.Revision.Number, name)}}
		}
		found = append(found, s.Revision.Subscribers[i])
	}
	return found, nil
}

// NeedHub fails for a site without a hub.
func (s *Site) NeedHub() error {
	if s.Hub == nil {
		return &config.Error{Problems: []string{s.File.Locate("", "has no hub; run this with the hub's config")}}
	}
	return nil
}
