package smtptest

import (
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"strings"
)

// decode fills in what a mail program would show.
func (m *Mail) decode(raw io.Reader) error {
	message, err := mail.ReadMessage(raw)
	if err != nil {
		return err
	}
	m.Header, m.Files = message.Header, map[string][]byte{}
	if m.Subject, err = new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject")); err != nil {
		return err
	}
	return m.decodePart(textproto.MIMEHeader(message.Header), message.Body)
}

func (m *Mail) decodePart(header textproto.MIMEHeader, body io.Reader) error {
	mediaType, parameters, _ := mime.ParseMediaType(header.Get("Content-Type")) // none means text
	if strings.HasPrefix(mediaType, "multipart/") {
		return m.decodeParts(multipart.NewReader(body, parameters["boundary"]))
	}
	switch header.Get("Content-Transfer-Encoding") {
	case "base64":
		body = base64.NewDecoder(base64.StdEncoding, body)
	case "quoted-printable":
		body = quotedprintable.NewReader(body)
	}
	content, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	text := strings.TrimSuffix(strings.ReplaceAll(string(content), "\r\n", "\n"), "\n")
	switch _, disposition, _ := mime.ParseMediaType(header.Get("Content-Disposition")); {
	case disposition["filename"] != "":
		name, err := new(mime.WordDecoder).DecodeHeader(disposition["filename"])
		m.Files[name] = content
		return err
	case mediaType == "text/html":
		m.HTML = text
	default:
		m.Text = text
	}
	return nil
}

func (m *Mail) decodeParts(parts *multipart.Reader) error {
	for {
		part, err := parts.NextRawPart()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = m.decodePart(part.Header, part)
		}
		if err != nil {
			return err
		}
	}
}
