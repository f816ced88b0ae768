package config

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits of a config, which docs/configuration.md states. Below them, time and memory are linear in its size.
const (
	MaxFileBytes = 32 << 20 // of one file, of all files together, and of all values with aliases and variables written out

	maxFiles      = 50_000
	maxFileNodes  = 600_000   // keys and values in one file, whose whole tree the YAML library holds in memory
	maxTypedNodes = 100_000   // in a definition typed in the console, which serves many at once
	maxNodes      = 2_000_000 // keys and values in all files, with aliases written out
	maxMembers    = 100_000   // grants, and subscribers
	maxItems      = 10_000    // in any other list: entities, a subscriber's rules, a rule's columns
	maxKeyBytes   = 255
	maxValueBytes = 1 << 20

	maxProblems     = 100 // that are reported
	maxProblemBytes = 2000
)

// CheckSize refuses the text of a file that is too large to parse.
func CheckSize(name string, text []byte) error {
	if len(text) > MaxFileBytes || estimateNodes(text) > maxFileNodes {
		return fmt.Errorf("%s: has more than %d keys, values and comments, or %d MiB; split it with include",
			name, maxFileNodes, MaxFileBytes>>20)
	}
	return nil
}

// estimateNodes counts the punctuation that can start a key, a value, a comment or a tag. The library
// has no limit of its own, and takes 160 bytes or more for each.
func estimateNodes(text []byte) int {
	nodes := 0
	for i, char := range text {
		// Line breaks beyond ASCII count as spaces.
		beforeSpace := i+1 == len(text) || text[i+1] <= ' ' || text[i+1] == 0xC2 || text[i+1] == 0xE2
		switch {
		case char == '?', char == ':' && beforeSpace:
			nodes += 2
		case char == '-' && beforeSpace, strings.IndexByte(",:[{#!", char) >= 0:
			nodes++
		}
	}
	return nodes
}

// countNodes returns the size of a tree with its aliases expanded, or maxNodes+1 if it is larger. It visits
// each node once, because anchors caches the size of every node that an alias can name.
func countNodes(n *yaml.Node, anchors map[*yaml.Node]int) int {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if size, known := anchors[n]; known {
		return size
	}
	if n.Anchor != "" {
		anchors[n] = maxNodes + 1 // the size that an alias inside the node finds: such a cycle expands without end
	}
	size := 1
	for _, child := range n.Content {
		size = min(size+countNodes(child, anchors), maxNodes+1)
	}
	if n.Anchor != "" {
		anchors[n] = size
	}
	return size
}

// summarize returns the first lines of a report. A long line loses its middle, and so keeps its place and its remedy.
func summarize(report string) string {
	var lines []string
	for line := range strings.SplitSeq(report, "\n") {
		if len(lines) == maxProblems {
			lines = append(lines, "and more; fix these first")
			break
		}
		if len(line) > maxProblemBytes {
			line = strings.ToValidUTF8(line[:maxProblemBytes/2]+" ... "+line[len(line)-maxProblemBytes/2:], "")
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
