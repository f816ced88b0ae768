package main

// sealing gives the subscriber a grant, as one in another process has, so that it opens what it gets.
func sealing(l *lab) {
	const token = "the-token-of-the-benchmark"
	var plain float64
	for _, variant := range []struct{ name, setting string }{
		{"in the clear", ""},
		{"sealed", "  sealed: {secret: a-secret-that-only-the-benchmark-uses}\n"},
	} {
		l.part(variant.name, func(l *lab) {
			s := l.site()
			p := s.pair(newWork(l.size(usualBacklog)))
			s.up(hub(p.source) + variant.setting + "  grants: {copy: {token: " + token + "}}\n" +
				copyTo(p.target) + "    feed: " + s.tidings.URL + "\n    token: " + token + "\n")
			p.target.exec("VACUUM ANALYZE student")
			rate := s.reportDrain(grouped(p.rows)+" changes", p, p.rows, plain)
			if variant.setting == "" {
				plain = rate
			}
		})
	}
}
