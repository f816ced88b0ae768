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

// TestTheSuiteCanFail runs the fault suite on programs that each lack one safeguard.
func TestTheSuiteCanFail(t *testing.T) {
	if os.Getenv("MUTANTS") == "" {
		t.Skip("NOT TESTED: it builds the program twice more; make chaos runs it")
	}
	for name, m := range map[string]struct{ file, function string }{
		"without the version guard": {"internal/subscriber/writer/recordstate.go", "supersededBy"},
		"without the gap repair":    {"client/receive.go", "proves"},
	} {
		t.Run(name, func(t *testing.T) {
			suite := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFaults$")
			suite.Env = append(os.Environ(), "TIDINGS_BIN="+buildAlwaysTrue(t, m.file, m.function), "KINDS=lose messages", "FAULTS=10")
			output, err := suite.CombinedOutput()
			require.Error(t, err, "the suite has passed")
			require.Contains(t, string(output), "has not converged")
		})
	}
}

// buildAlwaysTrue returns a program in which a method returns true at once. The sources stay as they are.
func buildAlwaysTrue(t *testing.T, file, method string) string {
	original, err := filepath.Abs(filepath.Join("..", file))
	require.NoError(t, err)
	text, err := os.ReadFile(original)
	require.NoError(t, err)
	before, rest, found := strings.Cut(string(text), ") "+method+"(")
	require.True(t, found, "%s has no method %s", file, method)

	folder := t.TempDir()
	mutant, overlay, program := filepath.Join(folder, "mutant.go"), filepath.Join(folder, "overlay.json"), filepath.Join(folder, "tidings")
	require.NoError(t, os.WriteFile(mutant, []byte(before+") "+method+"("+strings.Replace(rest, "{\n", "{\nreturn true\n", 1)), 0o600))
	text, err = json.Marshal(map[string]map[string]string{"Replace": {original: mutant}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, text, 0o600))
	output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s -w",
		"-overlay", overlay, "-o", program, "../cmd/tidings").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}
