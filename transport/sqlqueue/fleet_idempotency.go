package sqlqueue

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"time"
)

// digest lets a key have any length and any bytes, and keeps it out of the table.
func digest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

var (
	isFinished = &statement{SQL: `SELECT expires_at > seconds(now()) FROM messenger_finished WHERE digest = @digest`}

	markFinished = &statement{SQL: `
		INSERT INTO messenger_finished AS f (digest, expires_at) VALUES (@digest, seconds(now()) + @keep::float8)
		ON CONFLICT (digest) DO UPDATE SET expires_at = excluded.expires_at WHERE f.expires_at <= seconds(now())`}

	unmarkFinished = &statement{SQL: `DELETE FROM messenger_finished WHERE digest = @digest`}
)

// Remembers reports whether an idempotency key is remembered.
func (s *Store) Remembers(ctx context.Context, key string) (known bool, err error) {
	err = s.read(ctx, isFinished.With(args{"digest": digest(key)}).Into(&known))
	return known, err
}

// Remember keeps an idempotency key for a time.
func (s *Store) Remember(ctx context.Context, key string, keep time.Duration) error {
	return s.run(ctx, markFinished.With(args{"digest": digest(key), "keep": keep}))
}

// Remember keeps an idempotency key for a time, and reports whether it is new.
// It waits for another open transaction with that key, so only one can commit it.
func (t *Tx) Remember(ctx context.Context, key string, keep time.Duration) (isNew bool, err error) {
	var added int64
	_, err = t.run(ctx, markFinished.With(args{"digest": digest(key), "keep": keep}).Count(&added))
	return added == 1, err
}

// Forget undoes [Tx.Remember].
func (t *Tx) Forget(ctx context.Context, key string) error {
	_, err := t.run(ctx, unmarkFinished.With(args{"digest": digest(key)}))
	return err
}
