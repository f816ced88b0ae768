package feed

import "github.com/tidings/tidings/client/wire"

// Alarm returns the channel on which a scope's long polls wait, and nil if none does.
func (f Feed) Alarm(scope wire.Scope) <-chan struct{} {
	f.watch.mu.Lock()
	defer f.watch.mu.Unlock()
	if a := f.watch.alarms[scope]; a != nil {
		return a.rung
	}
	return nil
}
