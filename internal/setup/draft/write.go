package draft

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/config"
)

const subscriberName = "copy"

// writer builds YAML line by line, because most of it is comments, and some is YAML in comments.
type writer struct {
	text  strings.Builder
	notes []string
}

func (w *writer) line(format string, args ...any) { _, _ = fmt.Fprintf(&w.text, format+"\n", args...) }

func (w *writer) note(format string, args ...any) {
	w.notes = append(w.notes, printable(fmt.Sprintf(format, args...)))
}

func write(from, to config.URL, entities []entity, mappings []mapping, triggers targetTriggers, logObstacles []string) Config {
	w := new(writer)
	w.note("This config publishes EVERYTHING: every column of every table, and all tables and columns that are added later.")
	w.note("Nobody reviews those first. Exclude what must stay private before you apply it.")
	w.settings(from)
	w.hub(from, entities, mappings, logObstacles)
	w.subscriber(to, mappings, triggers)
	w.note("Then run: tidings standalone. It starts the servers that tidings needs: Temporal, an MQTT broker and, for MySQL, a store.")
	w.note("With servers of your own, export TEMPORAL_ADDRESS and MQTT_URL, and run: tidings check, tidings apply, tidings run.")
	return Config{Text: "# " + strings.Join(w.notes, "\n# ") + "\n\n" + w.text.String(), Notes: w.notes}
}

func (w *writer) settings(from config.URL) {
	if from.Scheme() == "postgres" {
		w.line("# The store holds tidings' state and a copy of the published records. It is a schema in the source, unless you say:")
		w.line("# store: postgres://user@host/database")
	} else {
		w.line("# The store holds tidings' state and a copy of the published records. For a PostgreSQL database of your own:")
		w.line("# export STORE_URL=postgres://user:password@host/database")
		w.line("store: ${STORE_URL:-}")
	}
	w.line("temporal:\n  address: ${TEMPORAL_ADDRESS:-%s}", config.DefaultTemporal)
	w.line("mqtt:\n  url: ${MQTT_URL:-%s} # also username and password", config.DefaultBroker)
	w.line("listen: ${TIDINGS_LISTEN:-127.0.0.1:8480} # the feed, the console and the metrics\n")
}

func (w *writer) url(address config.URL, role string) string {
	value, variables := withVariables(address, role)
	if len(variables) > 0 {
		w.note("The %s's secret is left out. Export %s, percent-escaped as it was in the URL.", role,
			strings.Join(slices.Compact(variables), " and "))
	}
	return quoted(value)
}

func (w *writer) subscriber(to config.URL, mappings []mapping, triggers targetTriggers) {
	indent := ""
	target := "postgres://user@host/database"
	if to == "" {
		w.note("There is no subscriber yet. Fill in the one at the end, or run init again with --target URL.")
		indent = "# "
	} else {
		target = w.url(to, "target")
	}
	w.line("\n%ssubscribers:\n%[1]s  %s:\n%[1]s    target: %[3]s", indent, subscriberName, target)
	w.triggers(indent+"    ", triggers)
	w.line("%s    rules:", indent)
	w.line(`%s      - entity: "*" # each entity that has no rule of its own`, indent)
	if !strings.HasPrefix(to.Scheme(), "redis") && !strings.HasPrefix(to.Scheme(), "webhook") {
		w.line("%s        create: true # makes the tables that the target lacks", indent)
	}
	for _, m := range mappings {
		if !m.isPlain() {
			w.rule(indent+"      ", m)
		} else if len(m.unfilled) > 0 {
			w.note("Unmapped in the target, for %s: %s", m.Entity, list(m.unfilled))
		}
	}
}

func (w *writer) rule(indent string, m mapping) {
	if m.problem != "" {
		reason := strings.ReplaceAll(m.problem, "\n", ". ")
		w.note("The table of %s is excluded, and its rule commented out: %s", m.Entity, reason)
		w.line("%s# %s", indent, printable(reason))
		indent += "# "
	}
	w.line("%s- entity: %s", indent, quoted(m.Entity))
	if m.Table != "" {
		w.line("%s  table: %s", indent, scalar(m.Table))
	}
	if len(m.Key) > 0 {
		w.line("%s  key:", indent)
	}
	for _, column := range m.Key {
		w.line("%s    - %s", indent, scalar(column))
	}
	if len(m.Columns) > 0 {
		w.line("%s  columns: # target column: expression", indent)
	}
	for _, c := range m.Columns {
		w.line("%s    %s: %s", indent, quoted(c.Name), scalar(c.Value))
	}
	w.unmapped(indent, "source", m.Entity, m.unread)
	w.unmapped(indent, "target", m.Entity, m.unfilled)
}

func (w *writer) unmapped(indent, side, entity string, columns []string) {
	if len(columns) > 0 {
		w.note("Unmapped in the %s, for %s: %s", side, entity, list(columns))
		w.line("%s  # unmapped in the %s: %s", indent, side, list(columns))
	}
}

var bare = regexp.MustCompile(`^[\pL_][\pL\pN_.]*$`)

// quoted quotes text for YAML, on one line.
func quoted(text string) string {
	switch {
	case bare.MatchString(text) && !strings.EqualFold(text, "null"):
		return text
	case printable(text) == text:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return strconv.QuoteToGraphic(text) // YAML has each of Go's escapes
}

// escape keeps text from being read as a variable.
func escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }

func scalar(text string) string { return quoted(escape(text)) }

func list(names []string) string { return printable(strings.Join(names, ", ")) }

// printable keeps text from ending a comment or acting on a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !strconv.IsGraphic(r) {
			return '\uFFFD'
		}
		return r
	}, text)
}
