package health

import (
	"context"
	"time"

	"github.com/tidings/tidings/internal/store"
)

// figures are what a subscriber's target last said.
type figures struct {
	store.Figures
	unsaved bool
}

// NoteFigures records what a subscriber's target has just said. The next post saves it if it has changed,
// so that the status has it while the target is out of reach.
func (b *Board) NoteFigures(f store.Figures) {
	b.mu.Lock()
	defer b.mu.Unlock()
	last := b.figures[f.Subscriber]
	f.At = last.At
	changed := f != last.Figures
	f.At = time.Now()
	b.figures[f.Subscriber] = figures{Figures: f, unsaved: changed || last.unsaved}
	if f.Parked != last.Parked {
		b.notify()
	}
}

// markUnsaved makes the next post save a subscriber's figures. The caller holds the lock.
func (b *Board) markUnsaved(subscriber string) {
	if f, known := b.figures[subscriber]; known {
		f.unsaved = true
		b.figures[subscriber] = f
	}
}

func (b *Board) saveFigures(ctx context.Context, site store.Site) error {
	unsaved := b.takeUnsaved()
	if len(unsaved) == 0 {
		return nil
	}
	err := site.Processes().SaveFigures(ctx, unsaved)
	if err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, f := range unsaved {
			b.markUnsaved(f.Subscriber)
		}
	}
	return err
}

func (b *Board) takeUnsaved() (unsaved []store.Figures) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, f := range b.figures {
		if f.unsaved {
			unsaved = append(unsaved, f.Figures)
			b.figures[name] = figures{Figures: f.Figures}
		}
	}
	return unsaved
}
