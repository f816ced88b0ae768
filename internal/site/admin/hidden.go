package admin

import (
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// hiddenProblems finds the columns that grants list under "hide" and cannot hide. A misspelt name would leave its column visible.
func hiddenProblems(file *config.File, entities []source.Entity) (problems []string) {
	if file.Hub == nil {
		return nil
	}
	for _, g := range file.Hub.Grants {
		for _, e := range entities {
			if err := g.CheckHidden(e.Schema); err != nil {
				problems = append(problems, file.Locate("hub.grants."+g.Name+".hide."+e.Name, err.Error()))
			}
		}
	}
	return problems
}
