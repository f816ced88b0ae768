package mysql

import (
	"github.com/go-mysql-org/go-mysql/replication"
)

var _ replication.Event
