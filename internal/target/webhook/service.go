package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/internal/config"
)

const (
	defaultTimeout = 20 * time.Second
	gonePause      = time.Hour
	maxRetryAfter  = 24 * time.Hour
	maxAnswer      = 64 << 10
	maxQuoted      = 300 // bytes of an answer in a refusal
	minSecret      = 8   // bytes; a shorter part of a URL is taken for a word
)

// service is the HTTP endpoint that receives a webhook's requests.
type service struct {
	config.Webhook
	url      *url.URL
	digest   func() string // of the URL
	keys     [][]byte
	interval time.Duration
	client   *http.Client
}

func newService(def config.Subscriber) (*service, error) {
	s := &service{Webhook: *cmp.Or(def.Webhook, new(config.Webhook))}
	var err error
	s.url, err = url.Parse(strings.TrimPrefix(string(def.Target), "webhook+"))
	if err != nil || s.url.Host == "" {
		return nil, fmt.Errorf("subscriber %s: the target is not a webhook's URL; write webhook+https://host/path", def.Name)
	}
	for _, secret := range []config.Secret{s.Secret, s.OldSecret} {
		if key, ok := secret.SigningKey(); ok {
			s.keys = append(s.keys, key)
		} else if secret != "" {
			return nil, fmt.Errorf("subscriber %s: a webhook's secret is whsec_ and the base64 of 24 to 64 bytes", def.Name)
		}
	}
	s.interval, _ = s.Rate.Interval()
	s.digest = sync.OnceValue(func() string { return slowDigest(s.url) })
	s.client = &http.Client{
		Transport:     http.DefaultTransport.(*http.Transport).Clone(),
		Timeout:       cmp.Or(time.Duration(s.Timeout), defaultTimeout),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return s, nil
}

// slowDigest makes each guess at a URL's password cost as much as one at a console's password.
func slowDigest(u *url.URL) string {
	salt := []byte("tidings webhook " + u.Host)
	key, _ := pbkdf2.Key(sha256.New, u.String(), salt, 600_000, sha256.Size) // fails only for other lengths
	return base64.StdEncoding.EncodeToString(key)
}

// answer is the outcome of a request. A refusal parks the record, a failure is retried, and neither means delivered.
type answer struct {
	refusal    string // may quote the service, and so the row
	failure    error  // quotes nothing
	retryAfter time.Duration
}

// failed names only the host, as services put their secrets in the path as well as in the query.
func (s *service) failed(format string, args ...any) error {
	return fmt.Errorf("webhook at %s: %w", s.url.Host, fmt.Errorf(format, args...))
}

func sign(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (s *service) post(ctx context.Context, m *message) answer {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url.String(), bytes.NewReader(m.body))
	if err != nil {
		return s.transportFailure(err)
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "tidings")
	request.Header.Set("webhook-id", m.id)
	request.Header.Set("webhook-timestamp", timestamp)
	var signatures []string
	for _, key := range s.keys {
		signatures = append(signatures, sign(key, m.id, timestamp, m.body))
	}
	if len(signatures) > 0 {
		request.Header.Set("webhook-signature", strings.Join(signatures, " "))
	}
	response, err := s.client.Do(request)
	if err != nil {
		return s.transportFailure(err)
	}
	defer func() { _ = response.Body.Close() }()
	// A read error changes nothing: either the status decides, or the truncated body has no error code and is refused.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	a := s.classify(response.StatusCode, body)
	a.retryAfter = cmp.Or(retryAfter(response.Header.Get("Retry-After"), time.Now()), a.retryAfter)
	return a
}

// transportFailure keeps only a network's own errors. The others may quote the URL or what the service sent.
func (s *service) transportFailure(err error) answer {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return answer{failure: s.failed(`no answer within %s; fix the service, or raise "webhook.timeout"`, s.client.Timeout)}
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return answer{failure: s.failed("out of reach: %w", cause.Err)}
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return answer{failure: s.failed("%w; add its authority to this machine's, or name that in SSL_CERT_FILE", cause)}
	}
	return answer{failure: s.failed("gave no HTTP answer; check the service, and whether it speaks http or https")}
}

func (s *service) classify(code int, body []byte) answer {
	status := strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
	switch {
	case code/100 == 2 && s.ErrorField != "":
		return s.classifyByField(body)
	case code/100 == 2:
		return answer{}
	case code/100 == 3:
		return answer{failure: s.failed("answers %s, and redirects are not followed; put the new URL in the target", status)}
	case code == http.StatusGone:
		failure := s.failed("answers %s, so it wants no more; remove the subscriber, or give it another URL", status)
		return answer{failure: failure, retryAfter: gonePause}
	case code/100 != 4 || code == http.StatusRequestTimeout || code == http.StatusTooEarly || code == http.StatusTooManyRequests:
		return answer{failure: s.failed("answers %s", status)}
	}
	return answer{refusal: "the service answered " + status + s.quote(body)}
}

func (s *service) classifyByField(body []byte) answer {
	var members map[string]jsontext.Value
	err := json.Unmarshal(body, &members, jsontext.AllowInvalidUTF8(true))
	if err != nil || members[s.ErrorField] == nil {
		refusal := fmt.Sprintf(`the answer is not a JSON object with %q, which "webhook.error_field" names`, s.ErrorField)
		return answer{refusal: refusal + s.quote(body)}
	}
	switch code := strings.Trim(string(members[s.ErrorField]), `"`); {
	case code == "0":
		return answer{}
	case slices.Contains(s.RetryCodes, code):
		return answer{failure: s.failed("answers %s %s", s.ErrorField, code)}
	}
	return answer{refusal: "the service answered with an error" + s.quote(body)}
}

// quote returns the start of an answer, without the secrets that it may echo.
func (s *service) quote(body []byte) string {
	text := string(body)
	hidden := append(strings.Split(s.url.Path, "/"), s.url.RawQuery)
	for _, values := range s.url.Query() {
		hidden = append(hidden, values...)
	}
	if password, given := s.url.User.Password(); given {
		basic := base64.StdEncoding.EncodeToString([]byte(s.url.User.Username() + ":" + password))
		hidden = append(hidden, basic, password)
	}
	hidden = append(hidden, s.url.User.Username(), string(s.Secret), string(s.OldSecret))
	for _, part := range hidden {
		if len(part) >= minSecret {
			text = strings.ReplaceAll(text, part, config.Secret("").String())
		}
	}
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) || r == ' ' }), " ")
	if text == "" {
		return ""
	}
	return ": " + strings.ToValidUTF8(text[:min(len(text), maxQuoted)], "")
}

// retryAfter reads seconds or a date, and returns zero for anything else.
func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(max(at.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
