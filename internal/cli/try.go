package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// sample chooses an entity's records: the one with the key or, without one, the first few.
type sample struct {
	key   []string
	limit int
	event string // the payload of a made-up event, in place of real ones
}

func (a *app) rulesTry() *cobra.Command {
	var choice sample
	var asJSON bool
	cmd := &cobra.Command{
		Use: "try SUBSCRIBER [ENTITY]", Short: "Print what the file's rules would write for real records", Args: cobra.RangeArgs(1, 2),
		Long: "Try runs the rules as the file has them, applied or not, on records from the feed. It writes nothing, so it\n" +
			"does not see what only the target would refuse, such as a text that is too long. It fails if a rule refuses a record.",
		Example: "  tidings rules try wuhou\n  tidings rules try wuhou student --key 7\n" +
			"  tidings rules try wuhou family --key 12 --key 7   # a key of two columns\n" +
			`  tidings rules try wuhou notice --event '{"text": "Hello"}'`,
		RunE: a.onSiteOf(firstArg(kindSubscriber), drafted, func(ctx context.Context, s *site.Site, args []string) error {
			def, err := subscriberOf(s.File, args[0])
			if err != nil {
				return err
			}
			trials, err := a.try(ctx, s, def, args[1:], choice)
			if err != nil {
				return err
			}
			if !asJSON {
				a.printTrials(trials)
			} else if err := sayJSON(a, trials); err != nil {
				return err
			}
			refused := slices.DeleteFunc(trials, func(t writer.Trial) bool { return t.Refusal == nil })
			if len(refused) > 0 {
				return fmt.Errorf("%s would be parked", count(len(refused), "record"))
			}
			return nil
		}),
	}
	cmd.Flags().StringArrayVar(&choice.key, "key", nil, "try only the record with this `key`; repeat the flag for each of its columns")
	cmd.Flags().StringVar(&choice.event, "event", "", "try a made-up event with this `JSON` object")
	cmd.MarkFlagsMutuallyExclusive("key", "event")
	cmd.Flags().IntVar(&choice.limit, "limit", 3, "try this `number` of records of each entity")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// entities returns the named entity, or else all that the subscriber has rules for.
func (c sample) entities(def config.Subscriber, named []string) (withRules []string, err error) {
	for _, r := range def.Rules {
		if !slices.Contains(withRules, r.Entity) {
			withRules = append(withRules, r.Entity)
		}
	}
	switch {
	case c.limit < 1:
		return nil, usage("--limit must be at least 1")
	case c.event != "" && (!jsontext.Value(c.event).IsValid() || jsontext.Value(c.event).Kind() != '{'):
		return nil, usage(`--event takes a JSON object, such as '{"text": "Hello"}'`)
	case len(named) == 0 && (len(c.key) > 0 || c.event != "") && len(withRules) > 1:
		return nil, usage("--key and --event need an entity; name one of %q after the subscriber", withRules)
	case len(named) == 0:
		return withRules, nil
	case !slices.Contains(withRules, named[0]):
		return nil, usage("subscriber %s has no rule for %q; it has rules for %q", def.Name, named[0], withRules)
	}
	return named, nil
}

func (a *app) try(
	ctx context.Context, s *site.Site, declared config.Subscriber, named []string, choice sample,
) (trials []writer.Trial, err error) {
	def := declared
	if !def.HasWildcard() { // a mistake in the arguments is reported without the hub
		if _, err := choice.entities(def, named); err != nil {
			return nil, err
		}
	}
	if def.Feed == "" && s.Revision.Hub == nil {
		return nil, errors.New("the hub has not been applied, and the records come from it; first run: tidings apply && tidings run")
	}
	if err := s.Store.CheckFormat(ctx); def.Feed == "" && err != nil {
		return nil, err
	}
	feed := s.FeedOf(def)
	hub, err := feed.Hub(ctx)
	if err != nil {
		return nil, err
	}
	def = declared.Expand(hub)
	entities, err := choice.entities(def, named)
	if err != nil {
		return nil, err
	}
	// Rules for an entity that the hub lacks are a fault only when they are to be tried.
	var fileIndexes []int // for each kept rule, its index in the file
	all := def.Rules
	def.Rules = nil
	for i, r := range all {
		hubHasEntity := slices.ContainsFunc(hub.Schemas, func(s wire.Schema) bool { return s.Entity == r.Entity })
		if hubHasEntity || slices.Contains(entities, r.Entity) {
			fileIndexes = append(fileIndexes, declared.DeclaredIndex(i))
			def.Rules = append(def.Rules, r)
		}
	}
	err = s.With(def, func(e *writer.Engine) error {
		if _, err := e.Try(ctx, hub, nil); err != nil { // report mistakes in the rules before reading the feed
			return err
		}
		var messages []wire.Message
		for _, entity := range entities {
			schema := hub.Schemas[slices.IndexFunc(hub.Schemas, func(s wire.Schema) bool { return s.Entity == entity })]
			found, err := choice.messages(ctx, feed, schema, def.Scope)
			if err != nil {
				return err
			}
			if len(found) == 0 && schema.Events {
				a.tell("The hub keeps no such event of %s; make one up with --event", entity)
			}
			messages = append(messages, found...)
		}
		trials, err = e.Try(ctx, hub, messages)
		return err
	})
	if faults, ok := errors.AsType[writer.RuleErrors](err); ok {
		located := new(config.Error)
		for _, fault := range faults {
			path := fmt.Sprintf("subscribers.%s.rules[%d]", def.Name, fileIndexes[fault.Index])
			located.Problems = append(located.Problems, rule.Locate(s.File, path, fault.Err)...)
		}
		return nil, located
	}
	if err != nil {
		return nil, err
	}
	if len(trials) == 0 {
		return nil, errors.New("the feed has no such record in the subscriber's scope; " +
			"check the key, and with tidings status that the hub has loaded")
	}
	return trials, nil
}

func (c sample) messages(ctx context.Context, feed client.Feed, schema wire.Schema, scope wire.Scope) ([]wire.Message, error) {
	switch {
	case c.event == "":
		return c.read(ctx, feed, wire.View{Scope: scope, Entities: []string{schema.Entity}, PastEvents: true})
	case !schema.Events:
		return nil, usage("%s is not an entity of events; choose one of its records with --key", schema.Entity)
	}
	return []wire.Message{{
		Header:  wire.Header{Entity: schema.Entity, Scope: scope, Schema: schema.ID},
		Entries: []wire.Entry{{Op: wire.Event, Key: wire.Key{"00000000-0000-4000-8000-000000000000"}, Data: jsontext.Value(c.event)}},
	}}, nil
}

// read goes through a load until it has the sample. The feed has no look-up by key, so it may read the whole load.
func (c sample) read(ctx context.Context, feed client.Feed, view wire.View) (messages []wire.Message, err error) {
	q := wire.Query{View: view, Limit: c.limit}
	key := keyOf(c.key)
	if len(key) > 0 {
		q.Limit = 0 // full pages, to search them
		c.limit = 1
	}
	taken := map[string]bool{}
	for {
		page, err := client.Fetch(ctx, feed, q)
		if err != nil {
			return nil, err
		}
		for _, m := range page.Messages {
			m.Entries = slices.DeleteFunc(m.Entries, func(e wire.Entry) bool {
				if len(e.Data) == 0 || len(taken) == c.limit || taken[e.Key.String()] || len(key) > 0 && !slices.Equal(e.Key, key) {
					return true
				}
				taken[e.Key.String()] = true
				return false
			})
			if len(m.Entries) > 0 {
				messages = append(messages, m)
			}
		}
		q.Cursor = page.Cursor
		if len(taken) == c.limit || !page.Loading {
			return messages, nil
		}
	}
}

func (a *app) printTrials(trials []writer.Trial) {
	for _, t := range trials {
		a.say("%s %s", t.Entity, printable(t.Key.String()))
		if t.Refusal != nil {
			a.say("  would be parked: %s", formatRefusal(*t.Refusal))
		} else if len(t.Rows) == 0 {
			a.say("  no rule makes a row of it")
		}
		for _, row := range t.Rows {
			a.say("  row of %s", printable(row.Table))
			for i, column := range row.Columns {
				value := "NULL"
				if row.Values[i] != nil {
					value = fmt.Sprintf("%q", *row.Values[i])
				}
				a.say("    %s = %s", printable(column), value)
			}
		}
	}
}
