package handlers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/messenger/messenger"
)

const (
	defaultHTTPTimeout = 30 * time.Second
	maxIdleConnections = 1024

	maxResponse = 64 << 10 // a longer body costs its connection
	maxExcerpt  = 500      // characters of a response in an error

	// defaultThrottle is the wait after a 429 that names none.
	defaultThrottle = 5 * time.Second
	// maxRetryAfter keeps one mistaken response from holding a transport for days.
	maxRetryAfter = time.Hour
)

// HTTPOptions describe an [HTTP] handler.
type HTTPOptions struct {
	// URL is where to post. Its user and password become basic authentication.
	// Errors show only its host.
	URL string
	// Secret, if set, signs each request. It is whsec_ and a key in base64, or
	// any other text, which is the key itself.
	Secret string
	// Timeout bounds each request, within any timeout that the bus applies. It
	// defaults to 30 s, and may be [messenger.NoTimeout].
	Timeout time.Duration
}

// HTTP posts each message's body to one URL, as a Standard Webhook.
//
// A 2xx is done. 401, 403, 408, 5xx and network errors are retried, 429 throttles
// the transport, and any other status, a redirect too, is a permanent failure.
type HTTP struct {
	url      *url.URL
	signer   *standardwebhooks.Webhook // nil with no secret
	timeout  time.Duration
	redactor *strings.Replacer
	// A Client on top would follow redirects, and put the URL in its errors.
	connections *http.Transport
}

// NewHTTP returns a handler that posts to a URL. It connects on first use.
func NewHTTP(options HTTPOptions) (*HTTP, error) {
	target, err := url.Parse(strings.TrimSpace(options.URL))
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return nil, errors.New("the url is not a web address: write one such as https://example.com/hook")
	}
	signer, err := newSigner(options.Secret)
	if err != nil {
		return nil, err
	}
	return &HTTP{
		url:      target,
		signer:   signer,
		timeout:  cmp.Or(options.Timeout, defaultHTTPTimeout),
		redactor: newRedactor(append(secretsOf(target), options.Secret)...),
		connections: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			MaxIdleConnsPerHost:    maxIdleConnections,
			IdleConnTimeout:        time.Minute,
			TLSHandshakeTimeout:    defaultHTTPTimeout,
			MaxResponseHeaderBytes: 1 << 20,
			// With no pings, an HTTP/2 connection that went silent would take every request.
			HTTP2:             &http.HTTP2Config{SendPingTimeout: defaultHTTPTimeout},
			ForceAttemptHTTP2: true,
		},
	}, nil
}

func newSigner(secret string) (*standardwebhooks.Webhook, error) {
	if secret == "" {
		return nil, nil
	}
	if !strings.HasPrefix(secret, "whsec_") {
		return standardwebhooks.NewWebhookRaw([]byte(secret))
	}
	signer, err := standardwebhooks.NewWebhook(strings.TrimSpace(secret))
	if err != nil {
		return nil, errors.New("the secret starts with whsec_, but the rest is not base64: copy it again, whole")
	}
	return signer, nil
}

// secretsOf lists what may be secret in a URL, in the forms in which a server may repeat it.
func secretsOf(u *url.URL) []string {
	const shortestToken = 8 // shorter words are too common to hide wherever they appear
	password, _ := u.User.Password()
	secrets := []string{password, basicCredentials(u), u.RawQuery}
	if len(u.Path) > 1 {
		secrets = append(secrets, u.Path, u.EscapedPath())
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune("/?&=", r) }
	for _, word := range strings.FieldsFunc(u.User.Username()+u.RequestURI(), isSeparator) {
		if len(word) >= shortestToken {
			plain, _ := url.QueryUnescape(word)
			secrets = append(secrets, word, plain)
		}
	}
	return secrets
}

func basicCredentials(u *url.URL) string {
	if u.User == nil {
		return ""
	}
	password, _ := u.User.Password()
	return base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
}

// Handle is a [messenger.HandlerFunc].
func (h *HTTP) Handle(ctx context.Context, e *messenger.Envelope) error {
	if h.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, h.timeout)
		defer cancel()
	}
	request, err := h.newRequest(ctx, e)
	if err != nil {
		return messenger.Permanent(err)
	}
	response, err := h.connections.RoundTrip(request)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%s did not answer in time: %w", h.url.Host, ctx.Err())
	}
	if err != nil {
		return fmt.Errorf("cannot post to %s: %s", h.url.Host, h.excerpt(err.Error()))
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxResponse)) // the status decides, whatever follows it
	return h.resultOf(response, body)
}

func (h *HTTP) newRequest(ctx context.Context, e *messenger.Envelope) (*http.Request, error) {
	body, err := e.Body()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.URL = h.url
	id, now := "msg_"+stableID(e), time.Now()

	header := request.Header
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", "messenger")
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set("Messenger-Type", url.PathEscape(e.MessageType()))
	header.Set("Messenger-Attempt", strconv.Itoa(e.Attempt()))
	if key := e.Key(); key != "" {
		header.Set("Messenger-Key", url.PathEscape(key))
	}
	for name, value := range traceOf(e) {
		header.Set(name, value)
	}
	if credentials := basicCredentials(h.url); credentials != "" {
		header.Set("Authorization", "Basic "+credentials)
	}
	if h.signer != nil {
		signature, err := h.signer.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	return request, nil
}

func (h *HTTP) resultOf(response *http.Response, body []byte) error {
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	wait := retryAfter(response.Header.Get("Retry-After"), time.Now())
	switch retried := code >= 500 || code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusRequestTimeout; {
	case code == http.StatusTooManyRequests:
		return messenger.Throttle(cmp.Or(wait, defaultThrottle))
	case !retried:
		return messenger.Permanent(h.refusal(code, body))
	case wait > 0:
		return messenger.RetryAfter(wait, h.refusal(code, body))
	default:
		return h.refusal(code, body)
	}
}

func (h *HTTP) refusal(code int, body []byte) error {
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", h.url.Host, code, http.StatusText(code)))
	if code/100 == 3 {
		return errors.New(text + ": redirects are not followed, so set url to the final address")
	}
	return withDetail(errors.New(text), h.excerpt(string(body)))
}

// excerpt is the start of a server's text, on one line and without our secrets.
func (h *HTTP) excerpt(text string) string {
	words := strings.Fields(strings.ToValidUTF8(h.redactor.Replace(text), "\uFFFD"))
	return fmt.Sprintf("%.*s", maxExcerpt, strings.Join(words, " "))
}

// retryAfter reads seconds or a date, as at least a second. It is zero if the header is neither.
func retryAfter(header string, now time.Time) time.Duration {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		wait = date.Sub(now)
	} else {
		return 0
	}
	return min(max(wait, time.Second), maxRetryAfter)
}

// Close closes the connections that are kept for reuse.
func (h *HTTP) Close() error {
	h.connections.CloseIdleConnections()
	return nil
}
