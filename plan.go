package messenger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/messenger/messenger/transport"
)

// A plan is what a batch of dispatches will do: one send for each store and
// transaction, and then the messages that are handled at once.
type plan struct {
	size   int // of the batch, to size the sends
	sends  []*send
	atOnce []*Envelope
}

type send struct {
	store    transport.Store
	tx       Transaction
	sender   transport.Sender
	messages []transport.Message
	copies   []copyOf // one for each message
}

type copyOf struct {
	envelope  *Envelope
	transport string
}

func (p *plan) empty() bool { return len(p.sends) == 0 && len(p.atOnce) == 0 }

func (p *plan) add(b *Bus, e *Envelope, ambient Transaction) error {
	transports, err := b.destinations(e)
	if err != nil {
		return err
	}
	isSync := func(t *Transport) bool { return t.Store == nil }
	if len(transports) == 0 || slices.ContainsFunc(transports, isSync) {
		if err := b.checkAtOnce(e); err != nil {
			return err
		}
		p.atOnce = append(p.atOnce, e)
	}

	var message transport.Message
	for _, t := range transports {
		if isSync(t) {
			continue
		}
		if message.Body == nil {
			if message, err = encode(e); err != nil {
				return err
			}
		}
		if err := p.addCopy(e, t, message, transactionOf(e, ambient)); err != nil {
			return err
		}
	}
	return nil
}

// checkAtOnce refuses what only a transport can honour.
func (b *Bus) checkAtOnce(e *Envelope) error {
	for _, stamp := range e.Stamps {
		switch stamp.(type) {
		case DelayStamp, TTLStamp, KeyStamp, Transaction:
			return fmt.Errorf("it would be handled at once, so its %s stamp cannot apply: route it to a transport", stamp.StampName())
		}
	}
	if !b.Handles(e.MessageType()) {
		return errors.New("it has no route to a transport and no handler: add one of them")
	}
	return nil
}

func (p *plan) addCopy(e *Envelope, t *Transport, message transport.Message, tx Transaction) error {
	message.Queue = t.Queue
	message.Delay = max(message.Delay, t.Delay)
	message.TTL = cmp.Or(message.TTL, t.TTL)
	if err := message.Check(); err != nil {
		return err
	}
	if missing := message.Needs() &^ t.Store.Abilities(); missing != 0 {
		return fmt.Errorf("transport %q does not support %s: route the message to a SQL transport", t.Name, missing)
	}
	if err := adapt(&message, e, t.Store); err != nil {
		return err
	}
	s, err := p.sendTo(t.Store, tx)
	if err != nil {
		return fmt.Errorf("transport %q cannot join the transaction: %w", t.Name, err)
	}
	s.messages = append(s.messages, message)
	s.copies = append(s.copies, copyOf{e, t.Name})
	return nil
}

func adapt(message *transport.Message, e *Envelope, store transport.Store) error {
	shared, ok := store.(transport.Shared)
	if !ok {
		return nil
	}
	adapted := *message // so that only this path puts a message on the heap
	var value any
	if _, raw := e.Message.(Raw); !raw && e.Received == nil {
		value = e.Message
	}
	err := shared.Adapt(&adapted, value)
	*message = adapted
	return err
}

func (p *plan) sendTo(store transport.Store, tx Transaction) (*send, error) {
	for _, s := range p.sends {
		if s.store == store && s.tx == tx {
			return s, nil
		}
	}
	s := &send{store: store, tx: tx, sender: store}
	if tx != nil {
		var err error
		if s.sender, err = tx.Join(store); err != nil {
			return nil, err
		}
	}
	if len(p.sends) == 0 {
		s.messages, s.copies = make([]transport.Message, 0, p.size), make([]copyOf, 0, p.size)
	}
	p.sends = append(p.sends, s)
	return s, nil
}

func (p *plan) run(ctx context.Context, b *Bus) error {
	for _, s := range p.sends {
		receipts, err := s.sender.Send(ctx, s.messages)
		if err != nil {
			return fmt.Errorf("dispatch to transport %q: %w", s.copies[0].transport, err)
		}
		for i, c := range s.copies {
			c.envelope.Sent = append(c.envelope.Sent, Sent{Transport: c.transport, Receipt: receipts[i]})
			if receipts[i].Duplicate {
				b.Emit(ctx, Event{Kind: MessageDuplicate, Transport: c.transport, Envelope: c.envelope})
			}
		}
	}
	var errs []error
	for _, envelope := range p.atOnce {
		errs = append(errs, b.Receive(ctx, envelope))
	}
	return errors.Join(errs...)
}
