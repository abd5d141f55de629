package handlers

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/handlers/email"
	"github.com/messenger/messenger/internal/testenv/smtptest"
)

const note = `{"to":"ada@example.com","subject":"Hi","text":"Hello"}`

func mailer(server *smtptest.Server, query string) *Mail {
	return must(NewMail(MailOptions{DSN: server.DSN + query, From: "shop@example.com", RootCAs: server.RootCAs}))
}

func TestMailSendsEveryPart(t *testing.T) {
	for _, security := range []smtptest.Security{smtptest.StartTLS, smtptest.ImplicitTLS, smtptest.NoTLS} {
		server := smtptest.New(t, smtptest.Options{Security: security, User: "shop@example.com", Password: "p@ss/w:rd#"})
		bus := must(messenger.New(messenger.Options{}))
		messenger.HandleRaw(bus, email.Type, mailer(server, "").Handle)
		_, err := bus.Dispatch(t.Context(), email.Message{
			To: email.Addresses{`"Zoë, Z" <zoe@example.com>, ada@example.com`}, Cc: email.Addresses{"cc@example.com"},
			Bcc: email.Addresses{"hidden@example.com"}, ReplyTo: email.Addresses{"help@example.com"},
			Subject: "Café ☕", Text: "Größe\n.\nend", HTML: "<b>Größe</b>",
			Attachments: []email.Attachment{{Name: "reçu.pdf", Content: []byte{0, 255, '\n'}}},
		})
		expect(t, err, "done")
		got := server.Mail()[0]
		equal(t, "TLS", got.TLS, security != smtptest.NoTLS)
		equal(t, "envelope", fmt.Sprint(got.From, got.To), "shop@example.com[zoe@example.com ada@example.com cc@example.com hidden@example.com]")
		equal(t, "name", must(got.Header.AddressList("To"))[0].Name, "Zoë, Z")
		equal(t, "reply to", got.Header.Get("Reply-To"), "<help@example.com>")
		equal(t, "shows bcc", strings.Contains(string(got.Raw), "hidden"), false)
		equal(t, "content", [4]string{got.Subject, got.Text, got.HTML, string(got.Files["reçu.pdf"])},
			[4]string{"Café ☕", "Größe\n.\nend", "<b>Größe</b>", "\x00\xff\n"})
	}
}

func TestMailKeepsItsMessageIDAndFallsBackOnDefaults(t *testing.T) {
	server := smtptest.New(t, smtptest.Options{})
	m := must(NewMail(MailOptions{DSN: server.DSN, From: "shop@example.com", To: []string{"ops@example.com"}}))
	for _, e := range []*messenger.Envelope{received(note), received(note, secondAttempt), received(`{"from":"a@example.org","html":"x"}`)} {
		expect(t, m.Handle(t.Context(), e), "done")
	}
	got := server.Mail()
	equal(t, "id", got[0].Header.Get("Message-ID"), "<"+stableID(received(note))+"@example.com>")
	equal(t, "id of the retry", got[1].Header.Get("Message-ID"), got[0].Header.Get("Message-ID"))
	equal(t, "own recipient", fmt.Sprint(got[0].To), "[ada@example.com]")
	equal(t, "default recipient", fmt.Sprint(got[2].From, got[2].To), "a@example.org[ops@example.com]")
}

func TestMailReplies(t *testing.T) {
	server := smtptest.New(t, smtptest.Options{User: "shop", Password: "SECRET", Refuse: func(to string) int {
		code, _ := strconv.Atoi(to[:3])
		return code
	}})
	m := mailer(server, "?require_tls=true")
	expect(t, m.Handle(t.Context(), received(`{"to":"451@example.com","text":"x"}`)), "retry", "451", "Recipient refused")
	expect(t, m.Handle(t.Context(), received(`{"to":["ada@example.com","550@example.com"],"text":"x"}`)), "permanent", "550@example.com")

	plain := smtptest.New(t, smtptest.Options{Security: smtptest.NoTLS})
	for dsn, want := range map[string]string{
		strings.Replace(server.DSN, "SECRET", "SECRET2", 1): "535",
		strings.Replace(server.DSN, "shop:SECRET@", "", 1):  "530",
		server.DSN + "?require_tls=true":                    "certificate",
		plain.DSN + "?require_tls=true":                     "STARTTLS",
	} {
		err := must(NewMail(MailOptions{DSN: dsn, From: "shop@example.com"})).Handle(t.Context(), received(note))
		expect(t, err, "retry", want)
		equal(t, "shows the password", strings.Contains(err.Error(), "SECRET"), false)
	}
	equal(t, "mail sent", len(server.Mail())+len(plain.Mail()), 0)
}

func TestMailStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := smtptest.New(t, smtptest.Options{Refuse: func(string) int {
		cancel()
		<-t.Context().Done()
		return 451
	}})
	expect(t, mailer(server, "").Handle(ctx, received(note)), "retry", "context canceled")
}

func TestMailRefusesWhatIsNotAnEmail(t *testing.T) {
	server := smtptest.New(t, smtptest.Options{})
	const to = `{"to":"ada@example.com",`
	for body, want := range map[string]string{
		`{"text":"x"}`:         "no recipient",
		`{"to":4}`:             "a string or a list",
		to + `"subject":"Hi"}`: "is empty",
		to + `"body":"x"}`:     `unknown field "body"`,
		to + `"cc":"ada"}`:     `cc: "ada" is not an email address`,
		to + `"attachments":[{"name":"a","content":"!"}]}`:                      "base64",
		to + `"attachments":[{"content":""}]}`:                                  "no name",
		to + `"attachments":[{"name":"a","content_type":"a/b\r\nBcc: e@x.y"}]}`: "not a content type",
		to + `"from":"a@example.com\r\nBcc: e@example.com"}`:                    "not an email address",
		`{"to":"\"a\r\nDATA\"@example.com"}`:                                    "not an email address",
	} {
		expect(t, mailer(server, "").Handle(t.Context(), received(body)), "permanent", want)
	}
	equal(t, "mail sent", len(server.Mail()), 0)
}

func FuzzMailTextStartsNoHeader(f *testing.F) {
	for _, seed := range []string{"a\r\nInjected: 1", "a\nInjected: 1", "=?utf-8?q?a=0D=0AInjected=3A_1?= <a@example.com>", "a/b; c*=utf-8''%0D%0AInjected%3A"} {
		f.Add(seed)
	}
	m := must(NewMail(MailOptions{DSN: "smtp://localhost", From: "shop@example.com", To: []string{"ada@example.com"}}))
	f.Fuzz(func(t *testing.T, text string) {
		for _, source := range []email.Message{
			{Subject: text}, {From: text}, {To: email.Addresses{text}}, {ReplyTo: email.Addresses{text}},
			{Attachments: []email.Attachment{{Name: text}}}, {Attachments: []email.Attachment{{Name: "a", ContentType: text}}},
		} {
			source.Text = "x"
			message, err := m.compose(messenger.Wrap(source))
			if err != nil {
				continue
			}
			var raw strings.Builder
			must(message.WriteTo(&raw))
			if strings.Contains(raw.String(), "\nInjected") || strings.Contains(raw.String(), "\rInjected") {
				t.Errorf("%+v gave:\n%s", source, &raw)
			}
		}
	})
}

func FuzzMailDSN(f *testing.F) {
	for dsn, want := range map[string]string{
		"smtp://u:p@mail.example:587":             "mail.example:587 implicit=false TLSMandatory verify=true",
		"smtp://mail.example?auto_tls=false":      "mail.example:25 implicit=false NoTLS verify=true",
		"smtp://mail.example?require_tls=0":       "mail.example:25 implicit=false TLSOpportunistic verify=true",
		"smtp://mail.example:465/":                "mail.example:465 implicit=true NoTLS verify=true",
		"smtps://mail.example?verify_peer=0":      "mail.example:465 implicit=true NoTLS verify=false",
		"smtp://[::1]:1025":                       "[::1]:1025 implicit=false TLSOpportunistic verify=false",
		"smtp://localhost?require_tls=true":       "localhost:25 implicit=false TLSMandatory verify=true",
		"smtp://localhost.example?local_domain=a": "localhost.example:25 implicit=false TLSMandatory verify=true",
	} {
		s := must(parseMailDSN(dsn))
		if got := fmt.Sprintf("%s implicit=%t %s verify=%t", s.address, s.implicitTLS, s.startTLS, s.verify); got != want {
			f.Errorf("%s: got %s, want %s", dsn, got, want)
		}
		f.Add(dsn)
	}
	for _, dsn := range []string{"", "ses://u:SECRET@h", "smtp://u:1/SECRET@h", "smtp://u:1?SECRET@h", "smtp://u:%SECRET@h", "smtp://u:SECRET@h:99999", "smtp://h?auto_tls=SECRET"} {
		if _, err := parseMailDSN(dsn); err == nil {
			f.Errorf("%s was accepted", dsn)
		}
		f.Add(dsn)
	}
	f.Fuzz(func(t *testing.T, dsn string) {
		if _, err := parseMailDSN(dsn); err != nil && strings.Contains(err.Error(), "SECRET") {
			t.Errorf("the error shows the password: %v", err)
		}
	})
}
