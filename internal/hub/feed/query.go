package feed

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidings/tidings/client/wire"
)

const maxConsumerBytes = 100

var consumerRemedy = fmt.Sprintf("write a name of up to %d bytes of UTF-8, without control characters", maxConsumerBytes)

func validConsumer(name string) bool {
	return len(name) <= maxConsumerBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// ParseQuery refuses an unknown parameter, since a misspelt cursor would silently start a load.
func ParseQuery(raw string) (wire.Query, error) {
	var q wire.Query
	params, err := url.ParseQuery(raw)
	if err != nil {
		return q, fmt.Errorf("%w: %w; percent-escape the values", wire.ErrBadRequest, err)
	}
	reload, err := strconv.ParseBool(cmp.Or(params.Get("reload"), "false"))
	if err != nil {
		return q, fmt.Errorf("%w: reload: write true or false", wire.ErrBadRequest)
	}
	params.Del("reload")
	for name, values := range params {
		text := strings.Join(values, ",")
		if text == "" {
			continue
		}
		if remedy := setParam(&q, name, text); remedy != "" {
			return q, fmt.Errorf("%w: %s: %s", wire.ErrBadRequest, name, remedy)
		}
	}
	if !reload || q.Cursor == "" {
		return q, nil
	}
	if _, err := wire.ParseCursor(q.Cursor); err != nil {
		return q, err
	}
	q.Cursor = wire.Reload(q.Cursor)
	return q, nil
}

// parseTime accepts Unix seconds and RFC 3339.
func parseTime(text string) (time.Time, error) {
	seconds, err := strconv.ParseInt(text, 10, 36)
	if err != nil {
		return time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+")) // an unescaped + arrives as a space
	}
	return time.Unix(seconds, 0), nil
}

// setParam sets one parameter of a query. For a bad value it returns what to write instead.
func setParam(q *wire.Query, name, text string) (remedy string) {
	var err error
	switch name {
	case "cursor":
		q.Cursor = text
	case "scope":
		q.Scope, err = wire.ParseScope(text)
		if err != nil {
			return err.Error()
		}
	case "entities":
		for entity := range strings.SplitSeq(text, ",") {
			entity = strings.TrimSpace(entity)
			if entity != "" && !slices.Contains(q.Entities, entity) {
				q.Entities = append(q.Entities, entity)
			}
		}
	case "since":
		q.Since, err = parseTime(text)
		if err != nil {
			return "write Unix seconds, or RFC 3339 such as 2026-09-01T08:00:00+08:00"
		}
	case "wait":
		q.Wait, err = time.ParseDuration(text)
		if err != nil || q.Wait < 0 || q.Wait > MaxWait {
			return fmt.Sprintf("write a span such as 30s, of at most %s", MaxWait)
		}
	case "limit":
		q.Limit, err = strconv.Atoi(text)
		if err != nil || q.Limit < 1 || q.Limit > MaxLimit {
			return fmt.Sprintf("write a number of entries from 1 to %d", MaxLimit)
		}
	case "past_events":
		q.PastEvents, err = strconv.ParseBool(text)
		if err != nil {
			return "write true or false"
		}
	case "consumer":
		q.Report.Consumer = text
		if !validConsumer(text) {
			return consumerRemedy
		}
	case "parked":
		parked, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return "write a number of records"
		}
		q.Report.Parked = int(parked)
	default:
		return "unknown parameter; use scope, entities, cursor, reload, since, wait, limit, past_events, consumer or parked"
	}
	return ""
}
