package wizard

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

var (
	wordStart = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	nonLetter = regexp.MustCompile(`\PL+`)

	// personalName has English words, Chinese words, and the initials of their pinyin.
	personalName = regexp.MustCompile(`password|passwd|passport|telephone|cellphone|birth|salary|` +
		`\b(pwd|secret|token|api key|phone|mobile|tel|e?mail|ssn|dob|iban|id ?card|(id|card) (no|num|number)|credit card|bank account)\b|` +
		`\b(sfz|sfzh|sfzjh|sjh|sjhm|lxdh)\b|密码|身份证|证件号|手机|电话|邮箱|出生|住址|银行卡|工资`)
)

// looksPersonal reports whether a column's name suggests a secret or personal data. It is a hint, and misses many.
func looksPersonal(column string) bool {
	words := nonLetter.ReplaceAllString(wordStart.ReplaceAllString(column, "$1 $2"), " ")
	return personalName.MatchString(strings.ToLower(words))
}

// personalCopies names the source's columns that look private, and that a rule copies as they are.
func personalCopies(def config.Rule, schema wire.Schema) (names []string) {
	for _, c := range schema.Columns {
		copied := len(def.Columns) == 0 || slices.ContainsFunc(def.Columns, func(to config.Column) bool { return to.Value == c.Name })
		if copied && looksPersonal(c.Name) {
			names = append(names, c.Name)
		}
	}
	return names
}

// NewlyExposed names, as entity.column, what looks private and would reach a target unmasked that does not get it today.
func (d *Draft) NewlyExposed(entities []source.Entity) (names []string) {
	schemas := map[string]wire.Schema{}
	for _, e := range entities {
		schemas[e.Name] = e.Schema
	}
	type exposure struct{ subscriber, column string }
	exposures := func(subscribers []config.Subscriber) map[exposure]bool {
		all := map[exposure]bool{}
		for _, s := range subscribers {
			for _, r := range s.Rules {
				for _, column := range personalCopies(r, schemas[r.Entity]) {
					all[exposure{subscriber: s.Name, column: r.Entity + "." + column}] = true
				}
			}
		}
		return all
	}
	today := exposures(d.Applied.Subscribers)
	for e := range exposures(d.Subscribers) {
		if !today[e] {
			names = append(names, e.column)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
