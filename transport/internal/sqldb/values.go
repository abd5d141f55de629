package sqldb

import (
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
)

// Number and [Text] read NULL as zero. A NULL costs much less to send and to
// read than any value, which counts where many rows have the same usual one.
type Number = zeronull.Int8

// Text keeps its memory while row after row has the same value.
type Text string

// ScanBytes is for pgx.
func (t *Text) ScanBytes(value []byte) error {
	if string(value) != string(*t) {
		*t = Text(value)
	}
	return nil
}

// Scan is for database/sql.
func (t *Text) Scan(value any) error { return (*zeronull.Text)(t).Scan(value) }

// A Moment reads moment(t), as the number that seconds(t) would give.
type Moment float64

// ScanTimestamptz is for pgx.
func (m *Moment) ScanTimestamptz(value pgtype.Timestamptz) error {
	switch {
	case !value.Valid:
		*m = 0
	case value.InfinityModifier == pgtype.Finite:
		*m = Moment(value.Time.UnixMicro()) / 1e6
	default:
		*m = Moment(math.Inf(int(value.InfinityModifier)))
	}
	return nil
}

// Scan is for database/sql.
func (m *Moment) Scan(value any) error { return (*zeronull.Float8)(m).Scan(value) }

// Time converts what seconds(t) returned. The infinities become the zero time.
func Time(seconds float64) time.Time {
	if math.IsInf(seconds, 0) {
		return time.Time{}
	}
	return time.UnixMicro(int64(math.Round(seconds * 1e6)))
}

// Seconds converts a time for comparison with seconds(t). The zero time becomes 0.
func Seconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMicro()) / 1e6
}

// Duration converts a difference of seconds, within what a time.Duration holds.
func Duration(seconds float64) time.Duration {
	const most = math.MaxInt64 / 2
	return time.Duration(max(-most, min(most, seconds*float64(time.Second))))
}
