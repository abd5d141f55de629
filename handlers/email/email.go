// Package email is the message that the mail handler sends. It links no mailer,
// so that producers need not.
//
//	bus.Dispatch(ctx, email.Message{
//		To:      email.Addresses{"ada@example.com"},
//		Subject: "Your order",
//		Text:    "It is on its way.",
//	})
package email

import (
	"encoding/json"
	"errors"
)

// Type is the message type of a [Message].
const Type = "email.send"

// A Message is one email. It needs a recipient, and text, HTML or an attachment.
type Message struct {
	// From defaults to the handler's sender.
	From    string    `json:"from,omitempty"`
	To      Addresses `json:"to,omitempty"`
	Cc      Addresses `json:"cc,omitempty"`
	Bcc     Addresses `json:"bcc,omitempty"`
	ReplyTo Addresses `json:"reply_to,omitempty"`
	Subject string    `json:"subject,omitempty"`

	// With both Text and HTML, the reader's program chooses.
	Text        string       `json:"text,omitempty"`
	HTML        string       `json:"html,omitempty"`
	Attachments []Attachment `json:"attachments,omitempty"`
}

// MessageType returns [Type].
func (Message) MessageType() string { return Type }

// An Attachment is a file in an email.
type Attachment struct {
	Name string `json:"name"`
	// ContentType defaults to the one that Name's extension suggests.
	ContentType string `json:"content_type,omitempty"`
	// Content is base64 in JSON.
	Content []byte `json:"content"`
}

// Addresses are written as "ada@example.com" or "Ada <ada@example.com>".
// In JSON they are a list, or one string.
type Addresses []string

// UnmarshalJSON implements [json.Unmarshaler].
func (a *Addresses) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]string)(a)) == nil {
		return nil
	}
	var one string
	if json.Unmarshal(data, &one) != nil {
		return errors.New("addresses must be a string or a list of strings")
	}
	*a = Addresses{one}
	return nil
}
