package console

import "strconv"

const (
	pageRows = 50
	lastPage = 1 << 20
)

// pager has the addresses of a list's neighbouring pages, where there are any.
type pager struct{ Newest, Back, On string }

// skipped returns how many rows come before the page that the request asks for.
func (v *visit) skipped() int { return int(min(v.number("page", 0), lastPage)) * pageRows }

// paged cuts rows that start at the requested page down to that page.
func paged[T any](v *visit, rows []T) ([]T, pager) {
	var p pager
	page := v.skipped() / pageRows
	if page > 0 {
		p.Back = v.here("page", strconv.Itoa(page-1))
	}
	if len(rows) > pageRows {
		rows, p.On = rows[:pageRows], v.here("page", strconv.Itoa(page+1))
	}
	return rows, p
}

// pageOf returns the requested page of a whole list.
func pageOf[T any](v *visit, all []T) ([]T, pager) { return paged(v, all[min(len(all), v.skipped()):]) }

// numbered is paged for rows with falling numbers, where the field "before" names the page.
func numbered[T any](v *visit, rows []T, number func(T) int64) ([]T, pager) {
	var p pager
	if v.field("before") != "" {
		p.Newest = v.r.URL.Path
	}
	if len(rows) > pageRows {
		rows, p.On = rows[:pageRows], v.here("before", strconv.FormatInt(number(rows[pageRows-1]), 10))
	}
	return rows, p
}
