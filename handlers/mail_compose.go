package handlers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/mail"
	"strings"
	"unicode"

	gomail "github.com/wneessen/go-mail"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/handlers/email"
)

// compose turns a message into an email. Each header is parsed and written
// afresh, so that no text of the message can start another.
func (m *Mail) compose(e *messenger.Envelope) (*gomail.Msg, error) {
	source, err := decodeEmail(e)
	if err != nil {
		return nil, err
	}
	sender, err := parseSender(cmp.Or(source.From, m.from))
	if err != nil {
		return nil, err
	}
	message := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	message.FromMailAddress(sender)
	message.SetMessageIDWithValue(stableID(e) + "@" + messageIDDomain(sender))
	message.Subject(strings.Join(strings.FieldsFunc(source.Subject, unicode.IsControl), " "))
	if err := m.address(message, source); err != nil {
		return nil, err
	}
	return message, fill(message, source)
}

// decodeEmail refuses unknown fields: a mail cannot be called back once it has
// gone without its misspelled attachments.
func decodeEmail(e *messenger.Envelope) (source email.Message, err error) {
	body, err := e.Body()
	if err != nil {
		return source, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&source); err != nil {
		return source, fmt.Errorf("the body is not an email (from, to, cc, bcc, reply_to, subject, text, html, attachments): %w", err)
	}
	return source, nil
}

func parseSender(from string) (*mail.Address, error) {
	senders, err := parseAddresses("from", []string{from})
	if err != nil {
		return nil, err
	}
	if len(senders) != 1 {
		return nil, errors.New("the email needs one sender: set from in the message or on the handler")
	}
	return senders[0], nil
}

// parseAddresses skips blank entries, and splits those that hold several addresses.
func parseAddresses(field string, entries []string) ([]*mail.Address, error) {
	var all []*mail.Address
	for _, entry := range entries {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		addresses, err := mail.ParseAddressList(entry)
		if err != nil {
			return nil, fmt.Errorf("%s: %.100q is not an email address: write name@example.com or Name <name@example.com>", field, entry)
		}
		all = append(all, addresses...)
	}
	return all, nil
}

// messageIDDomain is the sender's domain, if that is ASCII as a Message-ID must be.
func messageIDDomain(sender *mail.Address) string {
	domain := sender.Address[strings.LastIndexByte(sender.Address, '@')+1:]
	if strings.ContainsFunc(domain, func(r rune) bool { return r > unicode.MaxASCII }) {
		return "messenger.invalid"
	}
	return domain
}

func (m *Mail) address(message *gomail.Msg, source email.Message) error {
	if len(source.To)+len(source.Cc)+len(source.Bcc) == 0 {
		source.To = m.to
	}
	for _, field := range []struct {
		name    string
		header  gomail.AddrHeader
		entries []string
	}{
		{"to", gomail.HeaderTo, source.To},
		{"cc", gomail.HeaderCc, source.Cc},
		{"bcc", gomail.HeaderBcc, source.Bcc},
		{"reply_to", gomail.HeaderReplyTo, source.ReplyTo},
	} {
		addresses, err := parseAddresses(field.name, field.entries)
		if err != nil {
			return err
		}
		if len(addresses) > 0 {
			message.SetAddrHeaderFromMailAddress(field.header, addresses...)
		}
	}
	if _, err := message.GetRecipients(); err != nil {
		return errors.New("the email has no recipient: set to, cc or bcc")
	}
	return nil
}

func fill(message *gomail.Msg, source email.Message) error {
	switch {
	case source.Text != "" && source.HTML != "":
		message.SetBodyString(gomail.TypeTextPlain, source.Text)
		message.AddAlternativeString(gomail.TypeTextHTML, source.HTML)
	case source.HTML != "":
		message.SetBodyString(gomail.TypeTextHTML, source.HTML)
	case source.Text != "" || len(source.Attachments) > 0:
		message.SetBodyString(gomail.TypeTextPlain, source.Text)
	default:
		return errors.New("the email is empty: set text, html or attachments")
	}
	for i, attachment := range source.Attachments {
		if err := attach(message, attachment); err != nil {
			return fmt.Errorf("attachment %d: %w", i+1, err)
		}
	}
	return nil
}

func attach(message *gomail.Msg, attachment email.Attachment) error {
	if attachment.Name == "" {
		return errors.New("it has no name: set one such as invoice.pdf")
	}
	var options []gomail.FileOption
	if attachment.ContentType != "" {
		mediaType, parameters, err := mime.ParseMediaType(attachment.ContentType)
		if err != nil || !strings.Contains(mediaType, "/") {
			return fmt.Errorf("%.100q is not a content type: write one such as application/pdf", attachment.ContentType)
		}
		options = append(options, gomail.WithFileContentType(gomail.ContentType(mime.FormatMediaType(mediaType, parameters))))
	}
	return message.AttachReader(attachment.Name, bytes.NewReader(attachment.Content), options...)
}
