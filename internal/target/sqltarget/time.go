package sqltarget

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidings/tidings/client/wire"
)

var (
	wireLayouts = map[wire.Kind]string{
		wire.Date:      time.DateOnly,
		wire.Timestamp: "2006-01-02T15:04:05.999999999",
		wire.Instant:   time.RFC3339Nano,
	}
	// Only ISO 8601 is read: a database would guess at "03/04/05" and evaluate "today".
	isoLayouts = []string{
		time.RFC3339, "2006-01-02T15:04:05", time.DateOnly, "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700",
		"2006-01-02T15:04", "2006-01-02T15:04Z07:00", "20060102",
	}
	timeOfDayText = regexp.MustCompile(`^-?\d{2,3}:[0-5]\d(:[0-5]\d(\.\d+)?)?$`)
)

// dateTime converts among dates, timestamps and instants. A time in no zone counts as UTC.
func (c *Column) dateTime(from wire.Kind, text string) (converted, reason string) {
	if secondDecimals(text) > c.Scale && c.Kind != wire.Date {
		return "", fmt.Sprintf("%s would round %s", c.Type, quote(text))
	}
	if c.SpecialValues && (from == c.Kind || text == "infinity" || text == "-infinity") {
		return text, "" // The database knows the forms beyond ours, and refuses what is no date.
	}
	at, ok := parseDateTime(from, text)
	switch {
	case !ok || at.Year() < 1 || at.Year() > 9999:
		return "", fmt.Sprintf("%s is not a date that %s can hold", quote(text), c.Type)
	case c.Kind == wire.Date && (secondDecimals(text) > 0 || !at.Equal(at.Truncate(24*time.Hour))):
		return "", fmt.Sprintf("%s would drop the time of %s", c.Type, quote(text))
	case from == c.Kind:
		return text, ""
	}
	return at.Format(wireLayouts[c.Kind]), ""
}

func parseDateTime(kind wire.Kind, text string) (at time.Time, ok bool) {
	if layout, known := wireLayouts[kind]; known {
		if at, err := time.Parse(layout, text); err == nil {
			return at.UTC(), true
		}
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range isoLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			return at.UTC(), true
		}
	}
	return at, false
}

// timeOfDay accepts the durations that MySQL keeps as times. The database refuses those beyond its range.
func (c *Column) timeOfDay(text string) (converted, reason string) {
	switch {
	case !timeOfDayText.MatchString(text):
		return "", quote(text) + " is not a time"
	case secondDecimals(text) > c.Scale:
		return "", fmt.Sprintf("%s would round %s", c.Type, quote(text))
	case strings.Count(text, ":") == 1:
		return text + ":00", ""
	}
	return text, ""
}

// secondDecimals counts the digits of a time's fraction, without the zeros at its end.
func secondDecimals(text string) int {
	count := 0
	if point := strings.IndexAny(text, ".,"); point >= 0 {
		for i := point + 1; i < len(text) && '0' <= text[i] && text[i] <= '9'; i++ {
			if text[i] != '0' {
				count = i - point
			}
		}
	}
	return count
}
