package wizard

import (
	"regexp"
	"strings"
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
