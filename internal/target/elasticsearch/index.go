package elasticsearch

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidings/tidings/internal/target"
)

// indexState is what a write must know of an index. Its owner can change it at any time.
type indexState struct {
	presence target.Presence
	async    bool // a crash can lose writes that the cluster has acknowledged
}

// inspect refuses an index whose _source is not the whole document. The cluster can change a document
// only by indexing it again from there, its update API included, so the other fields would be erased.
func (t *Target) inspect(ctx context.Context, index string) (indexState, error) {
	type definition struct {
		Mappings struct {
			Source struct {
				Enabled  *bool    `json:"enabled"`
				Mode     string   `json:"mode"`
				Includes []string `json:"includes"`
				Excludes []string `json:"excludes"`
			} `json:"_source"`
		} `json:"mappings"`
		Settings struct {
			Index struct {
				Translog struct {
					Durability string `json:"durability"`
				} `json:"translog"`
			} `json:"index"`
		} `json:"settings"`
	}
	const query = `?filter_path=*.mappings._source,*.settings.index.translog`
	definitions, err := call[map[string]definition](ctx, t, http.MethodGet, indexPath(index)+query, nil)
	if failureOf(err).Status == http.StatusNotFound {
		return indexState{presence: target.Absent}, nil
	}
	if err != nil {
		return indexState{}, err
	}
	state := indexState{presence: target.Present}
	for _, d := range definitions { // an alias answers under the name of its index
		source := d.Mappings.Source
		if source.Mode == "disabled" || source.Enabled != nil && !*source.Enabled {
			return state, errNoSource(index)
		}
		if len(source.Includes)+len(source.Excludes) > 0 {
			return state, target.UnfitError(fmt.Sprintf("the mapping of the index %s has _source.excludes or _source.includes, so a write "+
				"would erase the fields that they leave out; use an index without them, and filter _source when searching", index))
		}
		state.async = state.async || strings.EqualFold(d.Settings.Index.Translog.Durability, "async")
	}
	return state, nil
}

func errNoSource(index string) error {
	return target.UnfitError("the index " + index + " keeps no _source, so a write would lose its other fields; use one that does")
}

// broadcast sends a command such as _refresh to every shard of an index.
func (t *Target) broadcast(ctx context.Context, index, command string) error {
	answer, err := call[shards](ctx, t, http.MethodPost, indexPath(index)+"/"+command, nil)
	if err != nil {
		return err
	}
	if answer.Shards.Failed > 0 {
		return fmt.Errorf("%s failed on some shards of the index %s; check the cluster's health", command, index)
	}
	return nil
}

type shards struct {
	Shards struct {
		Total  int `json:"total"`
		Failed int `json:"failed"`
	} `json:"_shards"`
}
