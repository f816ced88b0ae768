package enrol_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// BenchmarkProvince reports the processor time of each command for 20,000 schools.
func BenchmarkProvince(b *testing.B) {
	source := testenv.Postgres(b)
	source.Exec(pupils)
	s := testsite.New(b, bureau+"mqtt: {url: '${BROKER}', username: hub, password: secret}", testsite.Var("SOURCE", source.URL),
		testsite.Var("BROKER", testenv.Broker(b)))
	list := []byte("name,district,school\n")
	for i := range 20_000 {
		list = fmt.Appendf(list, "School %d,%d,%d\n", i, i/500, i%500)
	}
	require.NoError(b, os.WriteFile(filepath.Join(filepath.Dir(s.Path), "schools.csv"), list, 0o600))
	spent := func() float64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	measure := func(name string, args ...string) {
		start, before := time.Now(), spent()
		s.Must(args...)
		b.ReportMetric(spent()-before, name+"-cpu-s")
		b.ReportMetric(time.Since(start).Seconds(), name+"-s")
	}
	testsite.Program(b)
	measure("enrol", "enrol", "schools.csv", "--out", "out", "--digits", "2,3")
	s.Rewrite(bureau + "mqtt: {url: '${BROKER}', username: hub, password: secret}\ninclude: out/grants.yaml")
	measure("apply", "apply")
	measure("rotate", "enrol", "--out", "out", "--rotate", "07-101")
	measure("accounts", "acl", "mosquitto", "--accounts")
}
