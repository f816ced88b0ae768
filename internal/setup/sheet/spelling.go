package sheet

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/tidings/tidings/internal/config"
)

// CheckSpelling refuses a sheet that spells an entity's table in two ways. Read takes those for two
// rules, of which the second would write the same table without the first one's "where".
func CheckSpelling(rules []config.Rule) error {
	var problems []error
	first := map[[2]string]string{}
	for _, r := range rules {
		name := [2]string{r.Entity, strings.Trim(strings.ToLower(norm.NFKC.String(r.Table)), " \t.")}
		if spelled, seen := first[name]; !seen {
			first[name] = r.Table
		} else if spelled != r.Table {
			problems = append(problems, fmt.Errorf("the table of %s is spelled both %q and %q; "+
				"use one spelling on every line, or quote one as in SQL if they are two tables", r.Entity, spelled, r.Table))
		}
	}
	return errors.Join(problems...)
}
