package doctrine

import (
	"context"
	"sync"
	"time"
)

const (
	// zoneStep is the finest step between time zones.
	zoneStep = 15 * time.Minute
	// tolerance allows for a slow commit, or a clock that is a little off.
	tolerance = 10 * time.Minute
)

// A skew notices, once, that PHP writes the table's times in another zone: a row
// was created in the future, or has only just appeared and is already old.
type skew struct {
	store *Store

	mu        sync.Mutex
	newest    int64 // the table's highest id at sampledAt
	sampledAt time.Time
	told      bool
}

func (k *skew) sample(ctx context.Context) error {
	var (
		id      int64
		created string
	)
	if err := k.store.db.Reserved().Read(ctx, k.store.sql.newest.With(nil).Into(&id, &created)); err != nil {
		return err
	}
	k.observe(id, k.store.parseTime(created))
	k.mu.Lock()
	defer k.mu.Unlock()
	k.newest, k.sampledAt = id, time.Now()
	return nil
}

func (k *skew) observe(id int64, created time.Time) {
	ahead := time.Until(created)
	if created.IsZero() || ahead.Abs() < tolerance {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	fresh := id > k.newest && time.Since(k.sampledAt) < tolerance/2
	if k.told || ahead < 0 && !fresh {
		return
	}
	k.told = true
	k.store.options.Log.Warn("PHP writes this table's times in another zone, so messages will run early, late or twice: "+
		"set the transport's option timezone to PHP's date.timezone, or to UTC from Symfony 6.3 on",
		"table", k.store.options.Table, "timezone", k.store.options.Timezone.String(), "skew", ahead.Round(zoneStep))
}
