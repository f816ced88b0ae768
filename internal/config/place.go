package config

import (
	"fmt"
	"strings"
)

// place is the position of a key in a config file.
type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

func (p place) describe(path, problem string) string {
	if path == "" {
		return fmt.Sprintf("%s: %s", p, problem)
	}
	return fmt.Sprintf("%s: %s: %s", p, path, problem)
}

// places maps a key's path to its place.
type places map[string]place

// locate describes a problem at a key or, if that is missing, at the nearest key above it.
func (ps places) locate(path, problem string) string {
	for above := path; ; above = above[:max(0, strings.LastIndexAny(above, ".["))] {
		if p, ok := ps[above]; ok || above == "" {
			return p.describe(path, problem)
		}
	}
}
