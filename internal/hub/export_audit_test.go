package hub

import "context"

// AuditNextPage is KeepAuditing without its rest. It reports whether a page was due.
func (h *Hub) AuditNextPage(ctx context.Context) (bool, error) {
	page, found, err := h.site.Audits().Claim(ctx, nil, auditLease)
	if !found {
		return false, err
	}
	_, err = h.auditPage(ctx, page)
	return true, err
}
