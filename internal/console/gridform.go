package console

import (
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/width"

	"github.com/tidings/tidings/internal/setup/mapping"
)

// readGridForm brings the grid to where the form has it: its earlier changes, then its fields, then the button that was pressed.
func (m mapper) readGridForm(p *gridPage) error {
	var edits mapping.Edits
	if err := json.Unmarshal([]byte(m.field("edits")), &edits); err != nil {
		return errBadForm
	}
	if err := p.Grid.Apply(edits); err != nil {
		return errBadForm
	}
	for i := range p.Grid.Lines {
		line := &p.Grid.Lines[i]
		m.readText(&line.Meaning, "meaning-"+line.ID)
	}
	action, object, _ := strings.Cut(m.field("do"), ":")
	p.Open = m.field("open")
	if line := p.Grid.Line(p.Open); line != nil {
		m.readLine(p, line)
		changeSteps(&line.Chain, action, object)
	}
	switch action {
	case "open":
		p.Open = object
	case "add-line":
		p.Open = p.Grid.AddLine()
	case "match":
		p.Grid.FillMatches()
	}
	return nil
}

// asInField does to text what a browser does to it on its way through a field.
var asInField = strings.NewReplacer("\r", "", "\n", "", "\x00", "\ufffd")

// readText sets text from a field, unless the person has left the field alone.
func (m mapper) readText(text *string, field string) {
	typed := m.r.PostForm.Get(field)
	if m.r.PostForm.Has(field) && asInField.Replace(typed) != asInField.Replace(*text) {
		*text = strings.ReplaceAll(typed, "\r\n", "\n")
	}
}

// readNumber is readText for a number, which a Chinese keyboard may give in full-width digits.
func (m mapper) readNumber(text *string, field string) {
	m.readText(text, field)
	*text = strings.TrimSpace(width.Fold.String(*text))
}

func (m mapper) readLine(p *gridPage, line *mapping.Line) {
	if p.Grid.Table.Follows {
		m.readText(&line.Target, "target")
	}
	chain := &line.Chain
	if chain.Origin == mapping.FromNumber {
		m.readNumber(&chain.Value, "value")
	} else {
		m.readText(&chain.Value, "value")
	}
	for i, step := range chain.Steps {
		f, _ := mapping.FunctionByID(step.Function)
		args := slices.Clone(step.Args) // the saved chain may share them
		for j := range args {
			if f.Param(j).Number {
				m.readNumber(&args[j], argumentField(i, j))
			} else {
				m.readText(&args[j], argumentField(i, j))
			}
		}
		chain.Steps = slices.Clone(chain.Steps)
		chain.Steps[i].Args = args
	}
	if f, chosen := mapping.FunctionByID(m.field("function")); chosen && chain.Origin == mapping.FromColumn {
		chain.Steps = append(slices.Clip(chain.Steps), p.newStep(f))
	}
	origin := originOption(*chain)
	m.readText(&origin, "origin")
	if origin != originOption(*chain) {
		*chain = p.withOrigin(*line, origin)
	}
}

func argumentField(step, arg int) string {
	return "arg-" + strconv.Itoa(step) + "-" + strconv.Itoa(arg)
}

// originOption returns the value of a chain's option in the list of origins.
func originOption(c mapping.Chain) string {
	if c.Origin == mapping.FromColumn {
		return string(c.Origin) + ":" + c.Value
	}
	return string(c.Origin)
}

// withOrigin returns a line's chain with another origin. It keeps the functions where it can, so that no mask is lost unseen.
func (p *gridPage) withOrigin(line mapping.Line, option string) mapping.Chain {
	origin, column, _ := strings.Cut(option, ":")
	chain := mapping.Chain{Origin: mapping.Origin(origin)}
	switch chain.Origin {
	case mapping.FromColumn:
		chain.Value = column
		chain.Steps = line.Chain.Steps
		parsed := mapping.ParseChain(line.Chain.Value, p.Grid.Columns())
		if line.Chain.Origin == mapping.FromFormula {
			chain.Steps = parsed.Steps
		}
	case mapping.FromFormula:
		chain.Value, _ = p.Grid.Expression(line) // a chain with a mistake starts an empty formula
	case mapping.FromNumber:
		chain.Value = "0"
	case mapping.FromText, mapping.FromNull:
	default:
		chain.Origin = mapping.LeftOut
	}
	return chain
}

// newStep fills in the defaults. A secret key is the subscriber's first, so that codes match across tables, or else a new one.
func (p *gridPage) newStep(f mapping.Function) mapping.Step {
	step := mapping.Step{Function: f.ID}
	for _, param := range f.Params {
		arg := param.Default
		if param.Secret {
			arg = p.defaultKey()
		}
		step.Args = append(step.Args, arg)
	}
	return step
}

func (p *gridPage) defaultKey() string {
	if len(p.keys.keys) > 0 {
		return placeholder(0)
	}
	for _, line := range p.Grid.Lines {
		for _, step := range line.Chain.Steps {
			if step.Function == "hmac" {
				return step.Args[0]
			}
		}
	}
	return rand.Text()
}

// changeSteps handles the buttons of a step, which name it by its index.
func changeSteps(chain *mapping.Chain, action, index string) {
	i, err := strconv.Atoi(index)
	if err != nil || i < 0 || i >= len(chain.Steps) {
		return
	}
	steps := slices.Clone(chain.Steps)
	f, _ := mapping.FunctionByID(steps[i].Function)
	switch {
	case action == "remove":
		steps = slices.Delete(steps, i, i+1)
	case action == "earlier" && i > 0:
		steps[i-1], steps[i] = steps[i], steps[i-1]
	case action == "pair" && f.Pairs:
		steps[i].Args = append(slices.Clip(steps[i].Args), "", "")
	}
	chain.Steps = steps
}
