package schema

import "embed"

// MySQLCapture holds what a MySQL or MariaDB source needs: a file NAME.sql for each table, and the
// templates of the triggers' bodies and of tidings_emit.
//
//go:embed mysql/tidings_*.sql mysql/*.tmpl
var MySQLCapture embed.FS
