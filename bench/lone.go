package main

func lone(l *lab) {
	samples := l.site().loaded(newWork(l.size(usualBacklog))).probes()
	l.plainMedian = percentile(samples, 50)
	l.report("one change, commit to target", "%s", spread(samples))
}
