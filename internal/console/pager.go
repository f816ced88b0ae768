package console

import "strconv"

const (
	pageRows = 50
	lastPage = 1 << 20
)

// pager has the addresses of a list's other pages. Each is empty if there is no such page.
type pager struct{ Newest, Previous, Next string }

// offset returns how many rows come before the page that the request asks for.
func (req *request) offset() int { return req.offsetBy("page") }

// offsetBy is offset for a second list on a page, which has a form field of its own.
func (req *request) offsetBy(field string) int {
	return int(min(req.number(field, 0), lastPage)) * pageRows
}

// paged takes rows that start at the requested page, and returns that page. An extra row shows that there is a next page.
func paged[T any](req *request, rows []T) ([]T, pager) { return pagedBy(req, "page", rows) }

// pagedBy is paged for the list whose page a form field selects.
func pagedBy[T any](req *request, field string, rows []T) ([]T, pager) {
	var p pager
	page := req.offsetBy(field) / pageRows
	if page > 0 {
		p.Previous = req.urlWith(field, strconv.Itoa(page-1))
	}
	if len(rows) > pageRows {
		rows = rows[:pageRows]
		p.Next = req.urlWith(field, strconv.Itoa(page+1))
	}
	return rows, p
}

// pageOf returns the requested page of a whole list.
func pageOf[T any](req *request, all []T) ([]T, pager) {
	return paged(req, all[min(len(all), req.offset()):])
}

// firstRows returns up to limit rows, and the number of those left out.
func firstRows[T any](all []T, limit int) (rows []T, omitted int) {
	if len(all) <= limit {
		return all, 0
	}
	return all[:limit], len(all) - limit
}

// pagedByNumber is like paged, for rows in descending order of a number. The form field "before" selects the page.
func pagedByNumber[T any](req *request, rows []T, number func(T) int64) ([]T, pager) {
	var p pager
	if req.field("before") != "" {
		p.Newest = req.r.URL.Path
	}
	if len(rows) > pageRows {
		rows = rows[:pageRows]
		p.Next = req.urlWith("before", strconv.FormatInt(number(rows[pageRows-1]), 10))
	}
	return rows, p
}
