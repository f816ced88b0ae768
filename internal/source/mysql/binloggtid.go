package mysql

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// gtidHistory holds the GTIDs of the transactions that have been read. One of its fields is in use.
type gtidHistory struct {
	set     *gomysql.MysqlGTIDSet
	domains map[uint32]gomysql.MariadbGTID // the last of each domain
}

func newGTIDHistory(server logServer, gtids string) (*gtidHistory, error) {
	h := &gtidHistory{set: &gomysql.MysqlGTIDSet{}, domains: map[uint32]gomysql.MariadbGTID{}}
	if server.mariaDB {
		for _, gtid := range parseMariaGTIDs(gtids) {
			h.domains[gtid.DomainID] = gtid
		}
		return h, nil
	}
	if err := h.set.Update(gtids); err != nil {
		return nil, fmt.Errorf("reading the position's GTIDs: %w", err)
	}
	return h, nil
}

// merge adds the GTIDs that precede one of MySQL's files. They make the history whole once gtid_mode is turned on.
func (h *gtidHistory) merge(set *gomysql.MysqlGTIDSet) {
	for server, tags := range *set {
		if (*h.set)[server] == nil {
			(*h.set)[server] = map[gomysql.Tag]gomysql.IntervalSlice{}
		}
		for tag, intervals := range tags {
			(*h.set)[server][tag] = append((*h.set)[server][tag], intervals...).Normalize()
		}
	}
}

// add takes the event that began a transaction. After one without a GTID, the earlier ones no longer describe the position.
func (h *gtidHistory) add(begin replication.Event) {
	switch e := begin.(type) {
	case *replication.MariadbGTIDEvent:
		h.domains[e.GTID.DomainID] = e.GTID
	case *replication.GtidTaggedLogEvent:
		h.add(&e.GTIDEvent)
	case *replication.GTIDEvent:
		if e.GNO == 0 {
			clear(*h.set)
			return
		}
		h.set.AddGTIDWithTag([16]byte(e.SID), e.Tag, e.GNO)
	}
}

// with returns the GTIDs as they will be when a transaction has ended.
func (h *gtidHistory) with(begin replication.Event) string {
	set, _ := h.set.Clone().(*gomysql.MysqlGTIDSet) // it has no other type
	next := gtidHistory{set: set, domains: maps.Clone(h.domains)}
	next.add(begin)
	return next.String()
}

func (h *gtidHistory) String() string {
	if len(h.domains) == 0 {
		return h.set.String()
	}
	var gtids []string
	for _, domain := range slices.Sorted(maps.Keys(h.domains)) {
		gtid := h.domains[domain]
		gtids = append(gtids, gtid.String())
	}
	return strings.Join(gtids, ",")
}
