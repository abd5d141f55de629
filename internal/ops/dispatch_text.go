package ops

import (
	"bytes"
	"context"
	"fmt"

	"github.com/messenger/messenger"
)

// Dispatched says what became of one message.
type Dispatched struct {
	// ID is that of its first copy, and empty if every copy was a duplicate.
	ID        string `json:"id,omitempty"`
	Duplicate bool   `json:"duplicate"`
	Copies    []Copy `json:"copies"`
}

// A Copy is a message in one of the transports that it is routed to.
type Copy struct {
	Transport string `json:"transport"`
	ID        string `json:"id,omitempty"`
	Duplicate bool   `json:"duplicate"`
}

// Dispatch sends up to most requests, given as one JSON object, an array or
// JSON Lines. If one is refused none is sent, and the database keeps all or none.
func (o *Ops) Dispatch(ctx context.Context, text []byte, most int) ([]Dispatched, error) {
	var envelopes []*messenger.Envelope
	err := eachRequest(bytes.NewReader(text), func(r *DispatchRequest) error {
		if len(envelopes) == most {
			return fmt.Errorf("more messages than the %d that this request takes; send the rest in another", most)
		}
		envelope, err := r.Envelope(o.bus)
		if err != nil && len(envelopes) > 0 { // an array is often one line
			return fmt.Errorf("message %d: %w", len(envelopes)+1, err)
		}
		envelopes = append(envelopes, envelope)
		return err
	})
	if err != nil {
		return nil, refuse("%v", err)
	}
	envelopes, err = messenger.DispatchAll(ctx, o.bus, envelopes)
	if err != nil {
		return nil, err
	}
	return DispatchedOf(envelopes), nil
}

// DispatchedOf describes envelopes that have been dispatched.
func DispatchedOf(envelopes []*messenger.Envelope) []Dispatched {
	results := make([]Dispatched, len(envelopes))
	for i, envelope := range envelopes {
		results[i] = dispatchedOf(envelope)
	}
	return results
}

func dispatchedOf(envelope *messenger.Envelope) Dispatched {
	d := Dispatched{Duplicate: true}
	for _, sent := range envelope.Sent {
		d.Copies = append(d.Copies, Copy{sent.Transport, sent.ID, sent.Duplicate})
		if d.Duplicate && !sent.Duplicate {
			d.ID, d.Duplicate = sent.ID, false
		}
	}
	return d
}
