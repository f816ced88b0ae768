package console

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/mapping"
	"github.com/tidings/tidings/internal/setup/sheet"
)

const (
	maxSheetBytes = 4 << 20

	// maxUploadBytes has room for a sheet in base64, as the plan's form sends it again.
	maxUploadBytes = 2 * maxSheetBytes
)

var sheetEncodings = []string{"UTF-8", "GBK", "GB18030", "Big5", "Shift_JIS", "windows-1252"}

var errSheetTooLarge = newUserError(http.StatusRequestEntityTooLarge,
	phrase("The file is larger than 4 MiB. Delete what is not a rule, or use tidings rules import."))

type sheetPage struct {
	mappingFrame
	Encodings []string
	Encoding  string
	File      string // in base64, so that the plan is applied to the file that it was made of
	Skipped   []string
	Removed   []string // the entities that have rules now, and none in the sheet
}

// sheet downloads a subscriber's rules, or replaces them with those of an uploaded sheet.
func (m mapper) sheet() error {
	err := m.r.ParseMultipartForm(maxUploadBytes)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errSheetTooLarge
	}
	p := &sheetPage{Encodings: sheetEncodings, Encoding: m.field("encoding")}
	if err != nil || !slices.Contains(sheetEncodings, p.Encoding) {
		return errBadForm
	}
	if err := m.open(&p.mappingFrame, 1); err != nil {
		return err
	}
	copiesAll := func(entity string) bool {
		return slices.ContainsFunc(p.hidden, func(r config.Rule) bool { return r.Entity == entity && len(r.Columns) == 0 })
	}
	schemas, err := m.schemas(p.def, copiesAll)
	if err != nil {
		return err
	}
	if action := m.field("do"); action == "xlsx" || action == "csv" {
		return m.downloadSheet(p, mapping.SpellOut(p.hidden, schemas), action)
	}
	file, err := m.uploadedFile()
	if err != nil {
		return err
	}
	p.File = base64.StdEncoding.EncodeToString(file)
	rules, err := m.readSheet(p, file, schemas)
	if err != nil {
		p.addProblems(err)
		return render(m.request, p.status(), "sheet", p)
	}
	if m.saveDraft != nil && m.field("do") != "save" { // a draft has no plan yet, so the person confirms the differences
		return m.confirmSheet(p, rules)
	}
	answered, err := m.save(&p.mappingFrame, rules, "sheet", p.Path+"/rules")
	if answered || err != nil {
		return err
	}
	return render(m.request, p.status(), "sheet", p)
}

func (m mapper) confirmSheet(p *sheetPage, rules []config.Rule) error {
	file, err := m.current.File.WithRules(m.current.Revision.Definitions, p.Subscriber, rules)
	if err != nil {
		p.addProblems(err)
		return render(m.request, p.status(), "sheet", p)
	}
	p.Diffs, err = diffsOf(m.current.Revision.Definitions, file.Definitions)
	if err != nil {
		return err
	}
	return render(m.request, http.StatusOK, "sheet", p)
}

func (m mapper) uploadedFile() ([]byte, error) {
	upload, header, err := m.r.FormFile("file")
	if err != nil {
		file, err := base64.StdEncoding.DecodeString(m.field("uploaded"))
		if err != nil || len(file) == 0 {
			return nil, newUserError(http.StatusBadRequest, phrase("Choose a file to upload."))
		}
		return file, nil
	}
	defer func() { _ = upload.Close() }()
	if header.Size > maxSheetBytes {
		return nil, errSheetTooLarge
	}
	return io.ReadAll(upload)
}

// readSheet returns a file's rules, with the hidden keys of hmac put back. It notes on the page what the file leaves out.
func (m mapper) readSheet(p *sheetPage, file []byte, schemas map[string]wire.Schema) ([]config.Rule, error) {
	entities := append(slices.Sorted(maps.Keys(schemas)), config.AllEntities)
	if m.readsSource(p.def) {
		for _, e := range m.current.Revision.Hub.Entities {
			entities = append(entities, e.Name)
		}
	}
	read, err := sheet.Read(bytes.NewReader(file), sheet.Options{Encoding: p.Encoding, Entities: entities})
	switch {
	case errors.Is(err, sheet.ErrEncoding):
		return nil, errors.New(m.lang.say("The file is not in %s. Choose its encoding: Excel in China saves CSV as GBK.", p.Encoding))
	case err != nil:
		return nil, err
	case len(read.Rules) == 0:
		return nil, errors.New(m.lang.say("The sheet has headings and no rules. Add a line for each column."))
	}
	if err := sheet.CheckSpelling(read.Rules); err != nil {
		return nil, err
	}
	p.Skipped = read.Skipped
	uploaded := config.Subscriber{Rules: mapping.Fold(read.Rules, p.hidden, schemas)}
	for _, r := range p.hidden {
		if !uploaded.HasOwnRule(r.Entity) && !slices.Contains(p.Removed, r.Entity) {
			p.Removed = append(p.Removed, r.Entity)
		}
	}
	for i, r := range uploaded.Rules {
		uploaded.Rules[i] = p.keys.restore(r)
	}
	return uploaded.Rules, nil
}

func (m mapper) downloadSheet(p *sheetPage, rules []config.Rule, format string) error {
	write, mediaType := sheet.WriteXLSX, sheet.XLSXType
	if format == "csv" {
		write, mediaType = sheet.Write, "text/csv; charset="+p.Encoding
	}
	var written bytes.Buffer
	if err := write(&written, rules); err != nil {
		return err
	}
	file := written.String()
	if format == "csv" && p.Encoding != "UTF-8" {
		encoding, err := htmlindex.Get(p.Encoding)
		if err != nil {
			return err
		}
		file, err = encoding.NewEncoder().String(strings.TrimPrefix(file, "\ufeff"))
		if err != nil {
			return newUserError(http.StatusUnprocessableEntity, phrase("The rules have characters that this encoding lacks. Choose UTF-8."))
		}
	}
	h := m.w.Header()
	h.Set("Content-Type", mediaType)
	h.Set("Content-Length", strconv.Itoa(len(file)))
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": p.Subscriber + "." + format}))
	_, _ = io.WriteString(m.w, file) // fails only if the browser has disconnected
	return nil
}
