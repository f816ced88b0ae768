package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testsite"
)

func TestALargeConfigIsRefusedInOneGigabyteOfAddressSpace(t *testing.T) {
	t.Parallel()
	long := filepath.Join(t.TempDir(), "tidings.yaml")
	require.NoError(t, os.WriteFile(long, []byte("list:\n"+strings.Repeat("- abcdefghijk\n", 300_000)), 0o600))
	for path, want := range map[string]string{long: "unknown key", "/dev/zero": "larger than 32 MiB"} {
		check := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -v 1048576 && exec "$0" check -c "$1"`, testsite.Program(t), path)
		output, err := check.CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), want)
	}
}
