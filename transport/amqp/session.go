package amqp

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

const (
	// worthSubscribing is the batch from which that beats getting one by one.
	worthSubscribing = 4
	// lull is the silence after which a subscription asks whether others took the rest.
	lull = 10 * time.Millisecond
)

// A session is a worker's channel, and the tags that it has yet to acknowledge.
type session struct {
	conn  *connection
	ch    *amqp091.Channel
	ended atomic.Bool

	mu      sync.Mutex
	lastTag uint64
	unacked map[uint64]bool
}

func (s server) openSession(ctx context.Context) (*session, error) {
	conn, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	opened := &session{conn: conn, unacked: map[uint64]bool{}}
	err = conn.call(ctx, func() (err error) {
		opened.ch, err = conn.Channel()
		return err
	})
	if err != nil {
		conn.cut()
		return nil, err
	}
	return opened, nil
}

// end gives all that the session holds back to the broker.
func (s *session) end() {
	s.ended.Store(true)
	s.conn.cut()
}

func (s *session) over() bool { return s.ended.Load() || s.ch.IsClosed() }

func (s *session) count(f *feed) (err error) {
	if err = s.conn.prepare(s.ch, f.layout); err == nil {
		f.ready, err = countReady(s.ch, f.queue)
	}
	return err
}

// get takes one message, if there is one.
func (s *session) get(f *feed, receive func(*amqp091.Delivery)) error {
	if err := s.conn.prepare(s.ch, f.layout); err != nil {
		return err
	}
	raw, found, err := s.ch.Get(f.queue, false)
	if f.ready = int(raw.MessageCount); !found {
		return err
	}
	return s.accept(&raw, receive)
}

// pull takes up to n messages. The broker sends no more, since none of them is
// acknowledged before the subscription has ended.
func (s *session) pull(f *feed, n int, receive func(*amqp091.Delivery)) error {
	if err := s.ch.Qos(n, 0, false); err != nil {
		return err
	}
	// A quorum queue tells its consumers apart by name, also those that were cancelled.
	name := "claim-" + strconv.FormatUint(s.lastTag, 10)
	pushed, err := s.ch.Consume(f.queue, name, false, false, false, false, nil)
	if err != nil {
		return err
	}
	if err := s.await(f, n, pushed, receive); err != nil {
		return err
	}
	if err := s.ch.Cancel(name, false); err != nil {
		return err
	}
	for raw := range pushed {
		if err := s.accept(&raw, receive); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) await(f *feed, n int, pushed <-chan amqp091.Delivery, receive func(*amqp091.Delivery)) (err error) {
	ticker := time.NewTicker(lull)
	defer ticker.Stop()
	for missing, before := n, n; missing > 0 && err == nil; {
		select {
		case raw, open := <-pushed:
			if !open {
				return errors.New("the connection or the queue went away")
			}
			missing, f.ready = missing-1, max(f.ready-1, 0)
			err = s.accept(&raw, receive)
		case <-ticker.C:
			if missing == before {
				if err = s.count(f); f.ready == 0 {
					return err
				}
			}
			before = missing
		}
	}
	return err
}

func (s *session) accept(raw *amqp091.Delivery, receive func(*amqp091.Delivery)) error {
	s.mu.Lock()
	s.lastTag++
	s.unacked[raw.DeliveryTag] = true
	skipped := raw.DeliveryTag != s.lastTag
	s.mu.Unlock()
	if skipped { // a later batch of acks would cover it
		s.end()
		return errors.New("a delivery went missing")
	}
	receive(raw)
	return nil
}

// ack covers with one frame all the tags below the oldest that is still held.
func (s *session) ack(tags []uint64) (err error) {
	slices.Sort(tags)
	s.mu.Lock()
	defer s.mu.Unlock() // two batches must not cross: a tag that is covered twice ends the channel
	for _, tag := range tags {
		delete(s.unacked, tag)
	}
	oldest := uint64(math.MaxUint64)
	for tag := range s.unacked {
		oldest = min(oldest, tag)
	}
	below, _ := slices.BinarySearch(tags, oldest)
	if below > 0 {
		err = s.ch.Ack(tags[below-1], true)
	}
	for _, tag := range tags[below:] {
		if err == nil {
			err = s.ch.Ack(tag, false)
		}
	}
	return err
}

// requeue hands a message back in its old place, at the cost of a redelivery's mark.
func (s *session) requeue(tag uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.unacked, tag)
	return s.ch.Reject(tag, true)
}
