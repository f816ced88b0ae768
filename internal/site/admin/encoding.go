package admin

import (
	"context"
	"fmt"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/site"
)

// encodingProblems refuses a new store whose database cannot hold every character.
func encodingProblems(ctx context.Context, s *site.Site) ([]string, error) {
	if s.Revision.Number > 0 {
		return nil, nil
	}
	encoding, err := pgdb.Encoding(ctx, s.File.Store, "store")
	if err != nil || encoding == "UTF8" || encoding == "SQL_ASCII" { // SQL_ASCII stores any bytes unconverted
		return nil, err
	}
	problem := fmt.Sprintf(`the database %s is in %s, and the store needs UTF8; set "store" to a database made with ENCODING 'UTF8'`,
		s.File.Store, encoding)
	return []string{s.File.Locate("store", problem)}, nil
}
