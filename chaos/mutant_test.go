//go:build unix

package chaos

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
)

// mutant is the program with a statement at the start of one method, which takes a safeguard away.
type mutant struct {
	name                    string
	file, method, statement string
	kinds                   string // the faults that show it
	failure                 string // what the suite must then say
}

var mutants = []mutant{
	{
		name: "without the version guard", kinds: "lose messages", failure: "has not converged",
		file: "internal/subscriber/writer/recordstate.go", method: "supersededBy", statement: "return true",
	},
	{
		name: "without the gap repair", kinds: "lose messages", failure: "has not converged",
		file: "client/receive.go", method: "proves", statement: "return true",
	},
	{
		name: "without unread events in a reload", kinds: "change the grant", failure: "has lost events",
		file: "internal/hub/feed/events.go", method: "fillFromEvents",
		statement: `{ load := *p.cursor.Load; load.Key = ""; p.cursor.Load = &load; return nil }`,
	},
}

func TestTheSuiteCanFail(t *testing.T) {
	if os.Getenv("MUTANTS") == "" {
		t.Skip("NOT TESTED: it builds the program three times more; make chaos runs it")
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			suite := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFaults$")
			suite.Env = append(os.Environ(), "TIDINGS_BIN="+m.build(t), "KINDS="+m.kinds, "FAULTS=10", "SOURCE=", "CAPTURE=", "TARGET=")
			output, err := suite.CombinedOutput()
			require.Error(t, err, "the suite has passed")
			require.Contains(t, string(output), m.failure)
		})
	}
}

// build returns the mutant's program. The sources stay as they are.
func (m mutant) build(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join("..", m.file))
	require.NoError(t, err)
	text, err := os.ReadFile(original)
	require.NoError(t, err)
	before, rest, found := strings.Cut(string(text), ") "+m.method+"(")
	require.True(t, found, "%s has no method %s", m.file, m.method)

	folder := t.TempDir()
	changed, overlay, program := filepath.Join(folder, "mutant.go"), filepath.Join(folder, "overlay.json"), filepath.Join(folder, "tidings")
	rest = strings.Replace(rest, "{\n", "{\n"+m.statement+"\n", 1)
	require.NoError(t, os.WriteFile(changed, []byte(before+") "+m.method+"("+rest), 0o600))
	text, err = json.Marshal(map[string]map[string]string{"Replace": {original: changed}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, text, 0o600))
	output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s -w",
		"-overlay", overlay, "-o", program, "../cmd/tidings").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}
