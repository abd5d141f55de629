package serializer

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/messenger/messenger/transport"
)

// How an envelope starts: escaped, or in base64 if it is not UTF-8.
var (
	envelopeStart = []byte(`O:36:\"Symfony\\Component\\Messenger\\Envelope\":`)
	base64Start   = []byte(base64.StdEncoding.EncodeToString(envelopeStart[:len(envelopeStart)/3*3]))
)

var messageClass = regexp.MustCompile(`Messenger\\Envelope\x00message";[OC]:\d+:"([\w\\]+)"`)

func isPHP(body []byte) bool {
	return bytes.HasPrefix(body, envelopeStart) || bytes.HasPrefix(body, base64Start)
}

// readPHP gives the delivery its message as JSON, and the application's own
// stamps as the headers that the JSON serializer would have written.
func readPHP(d *transport.Delivery) (past, error) {
	text, err := unescape(d.Body)
	if err != nil {
		return past{}, err
	}
	envelope, err := unserialize(text)
	if err != nil {
		// The type still tells whose message this is.
		if class := messageClass.FindStringSubmatch(text); class != nil {
			d.Type = class[1]
		}
		return past{}, fmt.Errorf("the body is not valid PHP data: %w", err)
	}
	message := envelope.field("message")
	if d.Type = message.class; d.Type == "" {
		return past{}, errors.New("the PHP envelope holds no message")
	}
	w := jsonWriter{room: transport.MaxBody}
	body, err := w.render(message)
	if err != nil {
		return past{}, fmt.Errorf("the PHP message has no JSON form: %w", err)
	}
	w.room = transport.MaxHeaders / 2
	for _, list := range envelope.field("stamps").fields {
		if strings.HasPrefix(list.name, `Symfony\`) || !transport.IsText([]byte(list.name)) {
			continue
		}
		if stamps, err := w.render(list.value); err == nil { // they stay in the body whatever they hold
			d.Headers[stampPrefix+list.name] = string(stamps)
		}
	}
	d.Headers[carriedBody], d.Body = string(d.Body), body
	return envelope.past(), nil
}

func pastOfPHP(body []byte) past {
	text, _ := unescape(body)
	envelope, err := unserialize(text)
	if err != nil {
		return past{}
	}
	return envelope.past()
}

func (v *value) past() (p past) {
	last := func(header string) *value {
		list := v.field("stamps").field(strings.TrimPrefix(header, stampPrefix)).fields
		if len(list) == 0 {
			return &value{}
		}
		return list[len(list)-1].value
	}
	p.RetryCount = last(redeliveryStamp).field("retryCount").integer()
	p.RedeliveredAt, _ = last(redeliveryStamp).field("redeliveredAt").dateTime()
	p.ExceptionMessage = last(errorStamp).field("exceptionMessage").text
	p.OriginalReceiverName = transport.CleanText(last(failureStamp).field("originalReceiverName").text, 4*transport.MaxName)
	return p
}

// unescape undoes base64, and then PHP's addslashes.
func unescape(body []byte) (string, error) {
	if bytes.HasPrefix(body, base64Start) {
		var err error
		if body, err = base64.StdEncoding.AppendDecode(nil, body); err != nil {
			return "", fmt.Errorf("the body is not valid base64: %w", err)
		}
	}
	plain := make([]byte, 0, len(body))
	for i := 0; i < len(body); i++ {
		c := body[i]
		if c == '\\' && i+1 < len(body) {
			i++
			if c = body[i]; c == '0' {
				c = 0
			}
		}
		plain = append(plain, c)
	}
	return string(plain), nil
}
