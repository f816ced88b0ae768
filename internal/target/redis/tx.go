package redis

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// setIfExists is HSET for a hash that exists. Its arguments stay strings, so no digit is lost.
const setIfExists = `if redis.call('type', KEYS[1]).ok == 'hash' then redis.call('hset', KEYS[1], unpack(ARGV)) end return 0`

// command is a Redis command with its arguments, as the library takes them.
type command = []any

type tx struct {
	target     *Target
	subscriber string
	step       int64
	commands   []command
}

func (x *tx) LedgerEntries(ctx context.Context, namespace string, keys []string) ([][]byte, error) {
	return x.target.entries(ctx, x.subscriber, namespace, keys)
}

// Write queues the commands for Commit. It checks each key's type now, because MULTI goes on after a command has failed.
func (x *tx) Write(ctx context.Context, writes []target.Write) ([]target.Refusal, error) {
	var refusals []target.Refusal
	for n, w := range writes {
		keys := make([]string, len(w.Rows))
		types := make([]*redis.StatusCmd, len(w.Rows))
		pipe := x.target.client.Pipeline()
		for i, row := range w.Rows {
			keys[i] = rowKey(w.Table.Name, row[:w.KeyLen])
			types[i] = pipe.Type(ctx, keys[i])
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return nil, x.target.wrapErr(err)
		}
		names := make(command, len(w.Columns))
		for i, c := range w.Columns {
			names[i] = c.Name
		}
		for i, row := range w.Rows {
			keyType := types[i].Val()
			null := slices.Index(row[:w.KeyLen], wire.Value{})
			switch {
			case null < 0 && (keyType == "hash" || keyType == "none"):
				x.queue(w, names, keys[i], row)
			case w.Action != target.Upsert: // there is no such row
			case null >= 0:
				refusals = append(refusals, target.Refusal{Write: n, Row: i, Column: w.Columns[null].Name, Reason: "the key is NULL"})
			default:
				refusals = append(refusals, target.Refusal{Write: n, Row: i,
					Reason: "the key " + keys[i] + " holds a " + keyType + ", not a hash; delete it, or give the rule another table"})
			}
		}
	}
	return refusals, nil
}

// queue writes the key's columns too, so that a row of NULLs is not an empty hash, which Redis drops.
func (x *tx) queue(w target.Write, names command, key string, row []wire.Value) {
	if w.Action == target.Delete {
		x.commands = append(x.commands, command{"del", key})
		return
	}
	set := make(command, 0, 4+2*len(row))
	if w.Action == target.Update {
		set = append(set, "eval", setIfExists, 1, key)
	} else {
		set = append(set, "hset", key)
	}
	var unset command
	for i, v := range row {
		if v.Valid {
			set = append(set, names[i], stored(w.Columns[i].Kind, v))
		} else {
			unset = append(unset, names[i])
		}
	}
	x.commands = append(x.commands, set)
	if unset != nil {
		x.commands = append(x.commands, append(command{"hdel", key}, unset...))
	}
}

// stored returns a field's content: bytes as they are, and any other value as its text.
func stored(kind wire.Kind, v wire.Value) string {
	if kind != wire.Bytes {
		return v.Text
	}
	raw, _ := base64.StdEncoding.DecodeString(v.Text)
	return string(raw)
}

// Compare sees the committed rows.
func (x *tx) Compare(ctx context.Context, w target.Write) ([]target.Comparison, error) {
	names := make([]string, len(w.Columns))
	for i, c := range w.Columns {
		names[i] = c.Name
	}
	keys := make([]string, len(w.Rows))
	lengths := make([]*redis.IntCmd, len(w.Rows))
	fields := make([]*redis.SliceCmd, len(w.Rows))
	pipe := x.target.client.Pipeline()
	for i, row := range w.Rows {
		keys[i] = rowKey(w.Table.Name, row[:w.KeyLen])
		lengths[i] = pipe.HLen(ctx, keys[i])
		fields[i] = pipe.HMGet(ctx, keys[i], names...)
	}
	if err := unlessWrongType(pipe.Exec(ctx)); err != nil {
		return nil, x.target.wrapErr(err)
	}
	found := make([]target.Comparison, len(w.Rows))
	for i, row := range w.Rows {
		if lengths[i].Val() == 0 || slices.Contains(row[:w.KeyLen], wire.Value{}) {
			continue
		}
		found[i].Key = parseKey(w.Table.Name, keys[i])
		if w.Action == target.Delete {
			continue
		}
		for c, field := range fields[i].Val() {
			text, exists := field.(string)
			if exists != row[c].Valid || text != stored(w.Columns[c].Kind, row[c]) {
				found[i].Differs = append(found[i].Differs, names[c])
			}
		}
	}
	return found, nil
}

// unlessWrongType returns a pipeline's first error, other than that a row's key holds no hash.
// It looks past EXECABORT for the command that caused it.
func unlessWrongType(results []redis.Cmder, err error) error {
	for _, result := range results {
		if failure := result.Err(); failure != nil && !redis.HasErrorPrefix(failure, "WRONGTYPE") && !redis.IsExecAbortError(failure) {
			return failure
		}
	}
	if redis.HasErrorPrefix(err, "WRONGTYPE") {
		return nil
	}
	return err
}

// Commit is as durable as the server's persistence. What a crash loses, it loses with the checkpoint,
// and the subscriber applies it again.
func (x *tx) Commit(ctx context.Context, entries []target.LedgerEntry, state []byte) error {
	checkpoint := checkpointKey(x.subscriber)
	commands := append(x.commands, x.entryCommands(entries)...)
	commands = append(commands, command{"hset", checkpoint, "format", ledgerFormat, "step", x.step + 1, "state", state})
	x.commands = nil
	err := x.target.client.Watch(ctx, func(conn *redis.Tx) error {
		if err := checkStep(ctx, conn, x.subscriber, x.step); err != nil {
			return err
		}
		pipe := conn.TxPipeline()
		for _, c := range commands {
			pipe.Do(ctx, c...)
		}
		// If another writer has replaced a hash since Write, the outcome is as if it had done so just after this commit.
		return unlessWrongType(pipe.Exec(ctx))
	}, checkpoint)
	if errors.Is(err, redis.TxFailedErr) {
		err = target.ErrStale
	}
	return x.target.wrapErr(err)
}

// entryCommands makes one command for each namespace and operation.
func (x *tx) entryCommands(entries []target.LedgerEntry) []command {
	type group struct{ namespace, operation string }
	var commands []command
	positions := map[group]int{}
	for _, entry := range entries {
		g := group{namespace: entry.Namespace, operation: "hset"}
		if entry.Value == nil {
			g.operation = "hdel"
		}
		i, known := positions[g]
		if !known {
			i = len(commands)
			positions[g] = i
			commands = append(commands, command{g.operation, namespaceKey(x.subscriber, g.namespace)})
		}
		commands[i] = append(commands[i], entry.Key)
		if entry.Value != nil {
			commands[i] = append(commands[i], entry.Value)
		}
	}
	return commands
}

func (x *tx) Rollback(context.Context) { x.commands = nil }
