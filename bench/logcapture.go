package main

import (
	"strings"
	"time"

	"github.com/tidings/tidings/internal/config"
)

var captures = []config.Capture{config.CaptureTriggers, config.CaptureLog}

// logicalSettings are what log capture needs of a server.
var logicalSettings = []string{"wal_level=logical", "wal_retrieve_retry_interval=100ms"}

// capturedBy is like loaded, under a kind of capture.
func (s *site) capturedBy(capture config.Capture, w *work) *pair {
	p := s.pair(w)
	s.up(strings.Replace(hub(p.source), "hub:", "hub:\n  capture: "+string(capture), 1) + copyTo(p.target))
	p.target.exec("VACUUM ANALYZE student")
	p.requireEqual()
	return p
}

// underEachCapture runs a measurement on servers of its own for each capture. It is given the triggers' figure, or zero.
func underEachCapture[T float64 | time.Duration](l *lab, measure func(s *site, capture config.Capture, triggers T) T) {
	var triggers T
	l.part("triggers", func(l *lab) { triggers = measure(l.site(), config.CaptureTriggers, 0) })
	l.part("log", func(l *lab) { measure(l.site(logicalSettings...), config.CaptureLog, triggers) })
}

func logBacklog(l *lab) {
	underEachCapture(l, func(s *site, capture config.Capture, triggers float64) float64 {
		changes := s.size(usualBacklog / 2)
		rate := s.capturedBy(capture, newWork(changes)).drain(changes)
		s.report(grouped(changes)+" changes, source to target",
			"%s changes/s%s, %d MB", grouped(rate), versus(rate, triggers, "the rate with triggers"), s.peakMB())
		return rate
	})
}

func logLone(l *lab) {
	underEachCapture(l, func(s *site, capture config.Capture, triggers time.Duration) time.Duration {
		samples := s.capturedBy(capture, newWork(s.size(logRows))).probes()
		median := percentile(samples, 50)
		s.report("one change, commit to target", "%s%s", spread(samples), versus(median, triggers, "the median with triggers"))
		return median
	})
}

const (
	logRows    = 20_000
	logUpdates = 500 // in a round
)

// medianRate returns the updates a second of the median round.
func medianRate(updates int, rounds []time.Duration) float64 {
	return float64(updates) / percentile(rounds, 50).Seconds()
}

// logPaused measures the application while tidings is stopped. The rate without capture is that of a server with the
// default wal_level, so that the larger WAL counts as a cost. The databases alternate, so that noise is shared.
func logPaused(l *lab) {
	rows, updates := l.size(logRows), l.size(logUpdates)
	bare := l.database(l.postgres())
	newWork(rows).fill(bare)
	sites := []*site{l.site(), l.site(logicalSettings...)}
	var pairs []*pair
	for i, capture := range captures {
		p := sites[i].capturedBy(capture, newWork(rows))
		p.pause()
		pairs = append(pairs, p)
	}
	var without []time.Duration
	with := make([][]time.Duration, len(pairs))
	for round := range l.count(60) {
		without = append(without, updateSingly(bare, round, rows, updates))
		for i, p := range pairs {
			with[i] = append(with[i], updateSingly(p.source, round, rows, updates))
		}
	}
	for i, p := range pairs {
		p.resume()
		sites[i].wait()
		p.requireEqual()
		p.pause()
		rate := medianRate(updates, with[i])
		l.report("one-row updates under capture: "+string(captures[i]),
			"%s/s%s", grouped(rate), versus(rate, medianRate(updates, without), "the rate without"))
	}
}

// logRunning measures the application while its changes are copied, on the same cores.
func logRunning(l *lab) {
	rows := l.size(logRows)
	var replicated float64
	l.part("logical replication", func(l *lab) {
		pg := l.postgres(logicalSettings...)
		p := newPair(newWork(rows), l.database(pg), l.database(pg))
		p.fill(p.source)
		p.fill(p.target)
		logical(l, pg, p)
		replicated = p.updateWhileCopied()
		l.report("one-row updates", "%s/s", grouped(replicated))
	})
	underEachCapture(l, func(s *site, capture config.Capture, _ float64) float64 {
		p := s.capturedBy(capture, newWork(rows))
		rate := p.updateWhileCopied()
		s.report("one-row updates", "%s/s%s", grouped(rate), versus(rate, replicated, "the rate with logical replication"))
		if capture != config.CaptureLog {
			return rate
		}
		s.reportBystander(p)
		return rate
	})
}

// updateWhileCopied returns the mean rate of a run of updates, once they have all arrived.
func (p *pair) updateWhileCopied() float64 {
	l := p.source.lab
	p.probe()
	updates := l.size(60 * logUpdates)
	took := updateSingly(p.source, 0, p.rows, updates)
	l.until("the target equals the source", 200*time.Millisecond, p.equal)
	return float64(updates) / took.Seconds()
}

// reportBystander measures updates in a database that the running hub does not capture, but whose WAL its slot must pass over.
func (s *site) reportBystander(p *pair) {
	updates := s.size(logUpdates)
	bare, bystander := s.database(s.postgres()), s.database(s.pg)
	p.fill(bare)
	p.fill(bystander)
	var without, with []time.Duration
	for round := range s.count(40) {
		without = append(without, updateSingly(bare, round, p.rows, updates))
		with = append(with, updateSingly(bystander, round, p.rows, updates))
	}
	rate := medianRate(updates, with)
	s.report("one-row updates that are not captured",
		"%s/s%s", grouped(rate), versus(rate, medianRate(updates, without), "the rate without"))
}
