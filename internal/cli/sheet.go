package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/sheet"
)

// addSheetFlags adds the flags of a command that reads an .xlsx or CSV file.
func addSheetFlags(cmd *cobra.Command, options *sheet.Options) {
	flags := cmd.Flags()
	flags.StringVar(&options.Encoding, "encoding", "", "a CSV file's `encoding`, such as gbk or gb18030 (default UTF-8)")
	flags.StringVar(&options.Sheet, "sheet", "", "the workbook's sheet of this `name`, if several have the headings")
	flags.StringToStringVar(&options.Headings, "heading", nil, "read a heading of the file as a known one: `YOURS=KNOWN`; YOURS= skips it")
}

// sheetProblems returns a usage error that puts a file's path before each line of err, and names the flag that helps.
func sheetProblems(path string, err error) error {
	switch {
	case errors.Is(err, sheet.ErrEncoding):
		err = fmt.Errorf("%w, or name its true encoding, as in --encoding gbk or --encoding utf-8", err)
	case errors.Is(err, sheet.ErrNoHeadings):
		err = fmt.Errorf("%w, or say what yours mean with --heading YOURS=KNOWN", err)
	case errors.Is(err, sheet.ErrSeveralSheets):
		err = fmt.Errorf("%w, or name one with --sheet", err)
	}
	return &config.Error{Problems: []string{path + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+path+": ")}}
}

func (a *app) warnSkipped(path string, skipped []string) {
	for _, part := range skipped {
		a.tell("warning: %s: skipped %s", path, part)
	}
	if len(skipped) > 0 && strings.HasPrefix(skipped[0], `the column "`) {
		a.tell("To read such a column, name it with --heading YOURS=KNOWN.")
	}
}
