package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/localserver"
)

// machine describes the hardware and the servers.
func machine(ctx context.Context) string {
	kilobytes, _ := strconv.ParseFloat(field("/proc/meminfo", `MemTotal:\s*(\d+)`), 64)
	return fmt.Sprintf("%d cores of %s, %.0f GB, %s/%s, all servers on it; load average %s at the start.\n"+
		"%s, PostgreSQL %s with durable commits, Temporal's development server %s "+
		"with default settings, on SQLite that does not sync each commit, "+
		"Mosquitto %s without persistence.",
		runtime.NumCPU(), field("/proc/cpuinfo", `model name\s*: (.*)`), kilobytes/(1<<20), runtime.GOOS, runtime.GOARCH,
		field("/proc/loadavg", `(\S+)`), runtime.Version(),
		version(ctx, "postgres", "--version", `\) ([\d.]+)`),
		version(ctx, "temporal", "--version", `Server ([\d.]+)`),
		version(ctx, "mosquitto", "-h", `version ([\d.]+)`))
}

func version(ctx context.Context, program, flag, pattern string) string {
	path, _ := localserver.Program(program)
	output, _ := exec.CommandContext(ctx, path, flag).Output()
	return match(output, pattern)
}

func field(file, pattern string) string {
	text, _ := os.ReadFile(file)
	return match(text, pattern)
}

func match(text []byte, pattern string) string {
	if m := regexp.MustCompile(pattern).FindSubmatch(text); m != nil {
		return string(m[1])
	}
	return "(unknown)"
}

// peakMB returns the most memory that tidings has had resident.
func (s *site) peakMB() int {
	pid := s.process.PID()
	kilobytes, err := strconv.Atoi(field(fmt.Sprintf("/proc/%d/status", pid), `VmHWM:\s*(\d+)`))
	s.require(err == nil, "/proc does not tell the memory of process %d", pid)
	return kilobytes / 1024
}

// cpuSeconds returns the time that a process and its children, living or ended, have run for.
func (l *lab) cpuSeconds(pid int) float64 {
	const ticksPerSecond = 100 // USER_HZ
	entries, err := os.ReadDir("/proc")
	l.check(err)
	ticks := 0
	id := strconv.Itoa(pid)
	for _, entry := range entries {
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // it may have ended, or be no process
		// Fields 4 and 14 to 17 of proc(5): the parent, then utime, stime, cutime and cstime.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) > 14 && (entry.Name() == id || fields[1] == id) {
			for _, text := range fields[11:15] {
				n, err := strconv.Atoi(text)
				l.check(err)
				ticks += n
			}
		}
	}
	return float64(ticks) / ticksPerSecond
}
