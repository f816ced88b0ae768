package console

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
)

// confine refuses definitions through which an account that is limited to some tasks could reach beyond them.
// It must be called before anything connects with them.
func (req *request) confine(file *config.File) error {
	if req.may(allTasks) {
		return nil
	}
	if req.task == nil {
		return errForbidden
	}
	applied, err := req.site.Current(req.ctx) // req.current may be a draft
	if err != nil {
		return err
	}
	reason, what := overreach(applied.Revision.Definitions, file.Definitions)
	if reason == "" {
		return nil
	}
	return errors.New(req.lang.say(reason, what))
}

// mayUseDraft is confine for a draft. A task has one draft, so it may hold what an administrator of all tasks has put there.
func (req draftRequest) mayUseDraft() bool {
	if req.may(allTasks) {
		return true
	}
	reason, _ := overreach(req.draft.Applied.Definitions, req.draft.Definitions)
	return reason == ""
}

var (
	errOthersDraft = fmt.Errorf("%w: %w", newUserError(http.StatusForbidden,
		phrase("An administrator of all tasks has an unfinished draft of this task. Ask them to apply or discard it.")), errForbidden)
	errOverreach = fmt.Errorf("%w: %w", newUserError(http.StatusForbidden,
		phrase("Nothing was saved. Only an administrator of all tasks may add a table of another schema or database.")), errForbidden)
)

var (
	newConnection = phrase("%s: only an administrator of all tasks may set a connection.")
	newSQL        = phrase("%s: only an administrator of all tasks may write SQL.")
	foreignTable  = phrase("%s: only an administrator of all tasks may name a system table, or one in another schema or database.")
)

// overreach returns why some definitions reach further than the applied ones, and which part does. Both are empty if they do not.
func overreach(applied, next config.Definitions) (reason phrase, what string) {
	if !applied.Hub.SameSource(next.Hub) {
		return newConnection, "source"
	}
	for _, s := range next.Subscribers {
		known := slices.ContainsFunc(applied.Subscribers, func(old config.Subscriber) bool {
			return old.Target == s.Target && old.Feed == s.Feed
		})
		if !known {
			return newConnection, s.Name
		}
		for _, r := range s.Rules {
			if !withinSchemas(r.Table, targetTables(applied, s.Target), s.Target) {
				return foreignTable, r.Table
			}
		}
	}
	if next.Hub == nil {
		return "", ""
	}
	return hubOverreach(*applied.Hub, *next.Hub)
}

func hubOverreach(applied, next config.Hub) (reason phrase, what string) {
	if !reflect.DeepEqual(applied.Tables, next.Tables) {
		return foreignTable, "tables"
	}
	var knownTables, knownSQL []string
	if applied.Tables != nil {
		knownTables = slices.Clone(applied.Tables.Include)
	}
	for _, e := range applied.Entities {
		tables, sql := readBy(e)
		knownTables = append(knownTables, tables...)
		knownSQL = append(knownSQL, sql...)
	}
	for _, e := range next.Entities {
		tables, sql := readBy(e)
		if slices.ContainsFunc(sql, func(text string) bool { return text != "" && !slices.Contains(knownSQL, text) }) {
			return newSQL, e.Name
		}
		for _, table := range tables {
			if !withinSchemas(table, knownTables, next.Source) {
				return foreignTable, table
			}
		}
	}
	return "", ""
}

// readBy returns the tables and the queries that an entity names.
func readBy(e config.Entity) (tables, sql []string) {
	tables = []string{e.Table}
	sql = []string{e.Query}
	for _, w := range e.Watch {
		tables = append(tables, w.Table)
		sql = append(sql, w.Keys)
	}
	return tables, sql
}

func targetTables(defs config.Definitions, target config.URL) (tables []string) {
	for _, s := range defs.Subscribers {
		if s.Target != target {
			continue
		}
		for _, r := range s.Rules {
			tables = append(tables, r.Table)
		}
	}
	return tables
}

// withinSchemas reports whether a table is a known one, or an ordinary one in the default schema or in that of a known one.
func withinSchemas(table string, known []string, database config.URL) bool {
	if slices.Contains(known, table) {
		return true
	}
	schema, name := splitTable(table)
	if strings.HasPrefix(name, "pg_") || strings.HasPrefix(name, "tidings_") || strings.ContainsAny(table, `&\/`) {
		return false
	}
	if schema == "" || schema == "public" && database.Scheme() == "postgres" {
		return true
	}
	return slices.ContainsFunc(known, func(other string) bool {
		otherSchema, _ := splitTable(other)
		return otherSchema == schema
	})
}

// splitTable returns the schema as it is written, and the table's name in lower case and without quotes.
func splitTable(table string) (schema, name string) {
	dot := strings.LastIndex(table, ".")
	return table[:max(dot, 0)], strings.ToLower(strings.Trim(table[dot+1:], "\"` \t\r\n"))
}
