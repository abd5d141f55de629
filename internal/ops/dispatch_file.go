package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// A file is sent in chunks of this many messages, or of this many bytes of bodies.
const (
	dispatchChunkCount = 2000
	dispatchChunkBytes = 4 << 20
)

// CheckDispatchFile counts the requests in JSON Lines or a JSON array, or names
// the line of the first that cannot be dispatched.
func CheckDispatchFile(ctx context.Context, bus *messenger.Bus, source io.ReaderAt) (count int, err error) {
	err = eachRequest(source, func(r *DispatchRequest) error {
		count++
		_, err := r.Envelope(bus)
		return errors.Join(err, ctx.Err())
	})
	return count, err
}

// DispatchFile sends all the requests of a file, in flat memory. The database
// keeps all or none. A transport of another store keeps what it has been sent,
// so where there is one, call [CheckDispatchFile] first.
//
// sent is given each envelope in order, before the commit that makes it true.
func DispatchFile(ctx context.Context, bus *messenger.Bus, store *sqlqueue.Store, source io.ReaderAt, sent func(*messenger.Envelope)) error {
	return store.Atomically(ctx, func(sender transport.Sender) error {
		ctx := messenger.WithTransaction(ctx, &fileTransaction{store: store, sender: sender})
		return eachChunk(bus, source, func(chunk []*messenger.Envelope) error {
			envelopes, err := messenger.DispatchAll(ctx, bus, chunk)
			if err != nil {
				return err
			}
			for _, envelope := range envelopes {
				sent(envelope)
			}
			return nil
		})
	})
}

// eachChunk reads the next chunk while send has the last.
func eachChunk(bus *messenger.Bus, source io.ReaderAt, send func([]*messenger.Envelope) error) error {
	var sending errgroup.Group
	var chunk []*messenger.Envelope
	var size int
	flush := func() error {
		if err := sending.Wait(); err != nil {
			return err
		}
		full := chunk
		sending.Go(func() error { return send(full) })
		chunk, size = nil, 0
		return nil
	}
	readErr := eachRequest(source, func(r *DispatchRequest) error {
		envelope, err := r.Envelope(bus)
		chunk, size = append(chunk, envelope), size+len(r.Body)
		if err != nil || len(chunk) < dispatchChunkCount && size < dispatchChunkBytes {
			return err
		}
		return flush()
	})
	if readErr == nil {
		readErr = flush()
	} else {
		readErr = fmt.Errorf("nothing was dispatched: %w", readErr)
	}
	return cmp.Or(sending.Wait(), readErr) // a failed send is no line's fault
}

// fileTransaction is the [messenger.Transaction] of one DispatchFile.
type fileTransaction struct {
	store  transport.Store
	sender transport.Sender
}

func (*fileTransaction) StampName() string { return "transaction" }
func (*fileTransaction) Local()            {}

func (t *fileTransaction) Join(store transport.Store) (transport.Sender, error) {
	if store == t.store {
		return t.sender, nil
	}
	return store, nil
}
