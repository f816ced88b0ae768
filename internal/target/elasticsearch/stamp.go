package elasticsearch

import (
	"context"
	"net/http"
	"slices"

	"github.com/tidings/tidings/internal/target"
)

// Stamps identifies an index by its uuid, and an alias by those of its indexes.
func (t *Target) Stamps(ctx context.Context, indexes []string) (map[string]target.Stamp, error) {
	type definition struct {
		Settings struct {
			Index struct {
				UUID string `json:"uuid"`
			} `json:"index"`
		} `json:"settings"`
	}
	stamps := map[string]target.Stamp{}
	for _, index := range indexes {
		if checkName(index) != nil { // Describe reports it
			continue
		}
		definitions, err := call[map[string]definition](ctx, t, http.MethodGet, indexPath(index)+"?filter_path=*.settings.index.uuid", nil)
		if failureOf(err).Status == http.StatusNotFound {
			continue
		}
		if err != nil {
			return nil, t.wrapErr(err)
		}
		var stamp target.Stamp
		for _, d := range definitions {
			stamp.Storage = append(stamp.Storage, d.Settings.Index.UUID)
		}
		slices.Sort(stamp.Storage)
		if len(stamp.Storage) > 0 {
			stamps[index] = stamp
		}
	}
	return stamps, nil
}
