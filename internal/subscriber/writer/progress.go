package writer

import "github.com/tidings/tidings/client/wire"

// LoadProgress is how far a load has come. It is only shown.
type LoadProgress struct {
	Entity  string `json:"entity"`  // the one that is being loaded
	Records int64  `json:"records"` // of that entity, so far
}

// after returns the progress once a delivery is applied. It is zero when no load is under way.
func (p LoadProgress) after(d wire.Delivery) LoadProgress {
	if !d.Loading {
		return LoadProgress{}
	}
	for _, m := range d.Messages {
		if m.BatchID != "" { // a change from the log
			continue
		}
		if m.Entity != p.Entity {
			p = LoadProgress{Entity: m.Entity}
		}
		p.Records += int64(len(m.Entries))
	}
	return p
}
