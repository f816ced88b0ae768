package feed

import "github.com/tidings/tidings/client/wire"

// WaitChannel returns the channel on which a scope's long polls wait, and nil if none does.
func (f Feed) WaitChannel(scope wire.Scope) <-chan struct{} {
	f.watcher.mu.Lock()
	defer f.watcher.mu.Unlock()
	if a := f.watcher.waiting[scope]; a != nil {
		return a.woken
	}
	return nil
}
