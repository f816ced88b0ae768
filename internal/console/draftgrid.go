package console

import (
	"errors"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

// inDraftMapper serves a page of the mapping grid for a draft's rules.
func inDraftMapper(handle func(mapper) error) func(*request) error {
	return inDraft(func(req draftRequest) error {
		back := req.stepLink("mapping", "subscriber", req.r.PathValue("name"))
		file, err := req.draft.File()
		if _, incomplete := errors.AsType[*config.Error](err); incomplete {
			return req.redirect(req.stepLink("review"), "") // which says what is missing
		}
		if err != nil {
			return err
		}
		s, err := req.draft.OpenSite(req.ctx)
		if err != nil {
			return err
		}
		defer s.Close()
		s.Revision.Definitions = file.Definitions
		s.Revision.Hub = new(*file.Hub)
		s.Revision.Hub.Entities = req.draft.Entities()
		s.Revision.Number = req.draft.Version // the grid's forms send it back as their base
		req.current = s
		return handle(req.draftMapper(back, func(edited *config.File) error {
			if req.number("base", -1) != int64(req.draft.Version) {
				return store.ErrDraftChanged
			}
			req.draft.Subscribers = edited.Subscribers
			return req.save()
		}))
	})
}
