package console

import (
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/setup/mapping"
)

// gridLine is a line as the page shows it.
type gridLine struct {
	mapping.Row
	Tone    string // of its worst note
	Texts   []gridNote
	Steps   []gridStep
	Samples []gridSample // the first is shown beside the line, and all of them when it is open
}

type gridNote struct{ Tone, Text string }

type gridStep struct {
	mapping.Function
	Summary string
	Fields  []gridField
}

type gridField struct {
	mapping.Param
	Name, Value string
}

// gridSample is a result in brief. A nil value is NULL.
type gridSample struct {
	Before, After *string
	Failure       string
	Differs       bool
}

// Option returns the value of the line's option in the list of origins.
func (l gridLine) Option() string { return originOption(l.Chain) }

// Functions returns the list to pick a function from.
func (*gridPage) Functions() []mapping.Group { return mapping.Groups }

// Changes counts the lines with changes that are not saved.
func (p *gridPage) Changes() int { return len(p.Grid.Edits()) }

// Flagged counts the lines with notes.
func (p *gridPage) Flagged() int {
	return len(slices.DeleteFunc(slices.Clone(p.Lines), func(l gridLine) bool { return l.Tone == "" }))
}

// Matches counts the lines that are left out although a source column has a matching name.
func (p *gridPage) Matches() int {
	settled := func(l gridLine) bool { return l.Chain.Origin != mapping.LeftOut || l.Match == "" }
	return len(slices.DeleteFunc(slices.Clone(p.Lines), settled))
}

// HasSamples reports whether some record was found to try the lines on.
func (p *gridPage) HasSamples() bool {
	return slices.ContainsFunc(p.Lines, func(l gridLine) bool { return len(l.Samples) > 0 })
}

// gridLines also sets the page's notes about the whole rule.
func (m mapper) gridLines(p *gridPage) []gridLine {
	say := func(n mapping.Note) string { return p.keys.scrub(m.lang.say(phrase(n.Text), n.Args...)) }
	for _, n := range p.Report.Notes {
		p.Notes = append(p.Notes, say(n))
	}
	lines := make([]gridLine, len(p.Report.Rows))
	for i, row := range p.Report.Rows {
		l := gridLine{Row: row, Steps: gridSteps(row.Chain), Samples: gridSamples(row, p.keys.scrub)}
		for _, n := range row.Notes {
			l.Texts = append(l.Texts, gridNote{Tone: toneOfNote(n.Blocks), Text: say(n)})
			l.Tone = toneOfNote(row.Blocked())
		}
		lines[i] = l
	}
	return lines
}

func toneOfNote(blocks bool) string {
	if blocks {
		return "bad"
	}
	return "warn"
}

func gridSteps(chain mapping.Chain) (steps []gridStep) {
	const summaryBytes = 24
	for i, s := range chain.Steps {
		f, _ := mapping.FunctionByID(s.Function)
		step := gridStep{Function: f}
		var shown []string
		for j, arg := range s.Args {
			step.Fields = append(step.Fields, gridField{Param: f.Param(j), Name: argumentField(i, j), Value: arg})
			switch {
			case arg == "" || f.Param(j).Secret:
			case !f.Pairs:
				shown = append(shown, arg)
			case j%2 == 1:
				shown = append(shown, s.Args[j-1]+"→"+arg)
			}
		}
		step.Summary = truncate(strings.Join(shown, ", "), summaryBytes)
		steps = append(steps, step)
	}
	return steps
}

// gridSamples picks the most telling results: failures first, then those with a value.
func gridSamples(row mapping.Row, scrub func(string) string) (samples []gridSample) {
	rank := func(r mapping.Result) int {
		switch {
		case r.Failure != "":
			return 0
		case r.Before.Text != "" || r.After.Text != "":
			return 1
		}
		return 2
	}
	results := slices.Clone(row.Results)
	slices.SortStableFunc(results, func(a, b mapping.Result) int { return rank(a) - rank(b) })
	for _, r := range results[:min(len(results), sampleRecords)] {
		samples = append(samples, gridSample{
			Before: briefValue(r.Before), After: briefValue(r.After), Failure: scrub(r.Failure), Differs: len(row.Chain.Steps) > 0,
		})
	}
	return samples
}

func briefValue(v wire.Value) *string {
	if !v.Valid {
		return nil
	}
	return new(truncate(v.Text, briefBytes))
}
