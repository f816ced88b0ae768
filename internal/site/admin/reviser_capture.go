package admin

import "context"

// installCapture brings the capture of the touched entities in line. An entity whose capture cannot be installed is obstructed.
func (r *round) installCapture(ctx context.Context) error {
	if len(r.touched) == 0 {
		return nil
	}
	if err := r.site.Source.Install(ctx, r.entities); err != nil {
		for _, name := range r.touched {
			r.obstruct(name, err.Error())
		}
	}
	return ctx.Err()
}
