package enrol_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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

// BenchmarkHosting reports what idle subscribers cost the process that hosts them, and Temporal,
// and then how long one transaction takes to reach them all.
func BenchmarkHosting(b *testing.B) {
	for _, schools := range []int{50, 300} {
		b.Run(strconv.Itoa(schools), func(b *testing.B) { measureHosting(b, schools) })
	}
}

func measureHosting(b *testing.B, schools int) {
	s, source, targets := host(b, schools, "")
	process := s.Up()
	s.Must("wait", "--timeout", "3m")
	awaitPupils(b, targets, 0)
	const idle = 20 * time.Second
	pids := map[string]int{"tidings": process.PID(), "temporal": s.Temporal.PID()}
	before := map[string]float64{}
	for name, pid := range pids {
		before[name], _ = usageOf(b, pid)
	}
	time.Sleep(idle)
	for name, pid := range pids {
		seconds, megabytes := usageOf(b, pid)
		b.ReportMetric(100*(seconds-before[name])/idle.Seconds(), name+"-%cpu")
		b.ReportMetric(megabytes, name+"-MB")
	}
	start := time.Now()
	source.Exec(`UPDATE pupil SET id = id + 1000`)
	awaitPupils(b, targets, 1000)
	b.ReportMetric(time.Since(start).Seconds(), "to-all-s")
}

// usageOf reads utime, stime and rss as proc(5) lists them.
func usageOf(b *testing.B, pid int) (seconds, megabytes float64) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(b, err)
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	field := func(number int) float64 {
		value, err := strconv.ParseFloat(fields[number-3], 64)
		require.NoError(b, err)
		return value
	}
	const ticksPerSecond = 100
	return (field(14) + field(15)) / ticksPerSecond, field(24) * float64(os.Getpagesize()) / 1e6
}
