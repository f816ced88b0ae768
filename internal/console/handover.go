package console

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/tidings/tidings/internal/console/account"
)

// The limits of a handover. Past them it forgets its oldest texts.
const (
	maxHandoverTexts = 1000
	maxHandoverBytes = 32 << 20
)

// handover passes a text from one request to a later one of the same user, once. The text may hold secrets, so it stays in
// memory, and the browser gets only a random id. It is safe for concurrent use.
type handover struct {
	mu    sync.Mutex
	texts []handedText // the oldest first
	bytes int
}

type handedText struct {
	id, user, text string
	expires        time.Time
}

// put keeps a text for a user, and returns its id.
func (h *handover) put(user, text string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	id := rand.Text()
	h.texts = append(h.texts, handedText{id: id, user: user, text: text, expires: time.Now().Add(account.SessionLifetime)})
	h.bytes += len(user) + len(text)
	for len(h.texts) > 0 && (len(h.texts) > maxHandoverTexts || h.bytes > maxHandoverBytes || time.Now().After(h.texts[0].expires)) {
		h.remove(0)
	}
	return id
}

// take returns a user's text and forgets it. It returns "" if there is none.
func (h *handover) take(user, id string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.texts, func(t handedText) bool { return t.id == id && t.user == user && time.Now().Before(t.expires) })
	if i < 0 {
		return ""
	}
	text := h.texts[i].text
	h.remove(i)
	return text
}

func (h *handover) remove(i int) {
	h.bytes -= len(h.texts[i].user) + len(h.texts[i].text)
	h.texts = slices.Delete(h.texts, i, i+1)
}
