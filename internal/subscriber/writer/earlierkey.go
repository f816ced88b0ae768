package writer

import "errors"

var errEarlierKey = errors.New("the record has an earlier key of its entity; it is superseded once the hub has read it again")

// checkEarlierKey fails if records of a schema could write rows that records of the current one write too, in a table
// that keeps no owners. Removing such a record would later delete the other's row.
func (s *schemaRules) checkEarlierKey(bound []boundRule) error {
	for i, r := range s.rules {
		if r == nil || bound[i].table.shared {
			continue
		}
		earlier := table{Table: bound[i].table.Table, shared: !r.SameKey}
		earlier.findAmbiguousParts(r)
		if earlier.shared {
			return errEarlierKey
		}
	}
	return nil
}
