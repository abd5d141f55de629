package tests_test

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/sqltx"
	"github.com/messenger/messenger/tests/internal/rig"
)

// storyConfig lets no run of bad luck make a dead letter.
const storyConfig = quickRetries + `
transports: {async: {max_crashes: 1000}}
routing: {"*": async}
pools: {main: {consume: [async], processes: 4, concurrency: 4}}`

func TestTransfersHappenExactlyOnceThoughWorkersAreKilledAndFrozen(t *testing.T) {
	const accounts = 50
	count, blows := rig.Size(600, 20_000), rig.Size(4, 24)
	rig.Each(t, shortLease+storyConfig, func(t *testing.T, s *rig.Site) {
		s.Must("migrate")
		s.Exec(`CREATE TABLE accounts (id integer PRIMARY KEY, balance bigint NOT NULL)`)
		for id := range accounts {
			s.Exec(`INSERT INTO accounts VALUES ($1, 0)`, id)
		}
		want, transfers, random := make([]int, accounts), make([]rig.Transfer, count), rand.New(rand.NewPCG(1, 2))
		for i := range transfers {
			m := rig.Transfer{From: random.IntN(accounts), Amount: 1 + random.IntN(1000), Job: rig.Job{Name: "a", FailRate: 0.02}}
			m.To = (m.From + 1 + random.IntN(accounts-1)) % accounts
			want[m.From], want[m.To], transfers[i] = want[m.From]-m.Amount, want[m.To]+m.Amount, m
		}
		if _, err := messenger.DispatchAll(t.Context(), s.Producer().Bus, transfers); err != nil {
			t.Fatal(err)
		}

		began := time.Now()
		supervisor := s.Start("supervise")
		var thaws sync.WaitGroup
		for blow := range blows {
			s.AwaitRuns((blow + 1) * count / (blows + 1))
			if blow%2 == 0 {
				signalAnyWorker(s, supervisor, syscall.SIGKILL)
				continue
			}
			frozen := signalAnyWorker(s, supervisor, syscall.SIGSTOP)
			thaws.Go(func() {
				time.Sleep([]time.Duration{lease + lease/2, lease / 10}[blow/2%2]) // past its lease, or within it
				rig.Signal(frozen, syscall.SIGCONT)
			})
		}
		thaws.Wait()
		s.Drain()
		supervisor.Stop()
		t.Logf("%d transfers, %d kills and freezes, %d runs in %s", count, blows,
			len(s.Journal().Of(rig.Started, "a")), time.Since(began).Round(time.Millisecond))

		for id, balance := range want {
			if got := s.Number(`SELECT balance FROM accounts WHERE id = $1`, id); got != balance {
				t.Errorf("account %d has %d, want %d", id, got, balance)
			}
		}
		wantNoDeadLetter(t, s)
	})
}

// Each edit of a user queues a sync of that version, in the edit's own transaction.
// Handlers fail and workers are killed. A user's syncs never overlap or go
// backwards, and the last version always arrives.
func TestEachUsersSyncsRunInTurnAndEndOnTheLatest(t *testing.T) {
	users, edits, kills := rig.Size(10, 100), rig.Size(30, 200), rig.Size(3, 20)
	rig.Each(t, storyConfig, func(t *testing.T, s *rig.Site) {
		s.Must("migrate")
		s.Exec(`CREATE TABLE users (id integer PRIMARY KEY, version integer NOT NULL)`)
		for id := range users {
			s.Exec(`INSERT INTO users VALUES ($1, 0)`, id)
		}
		supervisor := s.Start("supervise")
		s.AwaitWorkers(4)

		began := time.Now()
		killed := map[int]bool{}
		queue := make(chan int)
		var producers sync.WaitGroup
		for range 8 {
			producers.Go(func() {
				for user := range queue {
					if err := edit(t.Context(), s.DB(), s.Producer().Bus, user); err != nil {
						t.Error(err)
					}
				}
			})
		}
		const burst = 5 // edits of one user at once, which race each other and outrun the syncs
		bursts := rand.Perm(users * edits / burst)
		for i, n := range bursts {
			for range burst {
				queue <- n % users
			}
			if every := len(bursts) / kills; i%every == every/2 {
				killed[signalAnyWorker(s, supervisor, syscall.SIGKILL)] = true
			}
		}
		close(queue)
		producers.Wait()
		s.Drain()
		supervisor.Stop()
		t.Logf("%d edits and %d kills, %d syncs in %s", users*edits, kills,
			len(s.Journal().Of(rig.Started, "")), time.Since(began).Round(time.Millisecond))

		synced := replaySyncs(t, s.Journal(), killed)
		for user := range users {
			if got := synced[strconv.Itoa(user)]; got != edits {
				t.Errorf("user %d ends on version %d of %d", user, got, edits)
			}
		}
		wantNoDeadLetter(t, s)
	})
}

func edit(ctx context.Context, db *sql.DB, bus *messenger.Bus, user int) error {
	return sqltx.RetrySQL(ctx, db, 5, sql.TxOptions{}, func(ctx context.Context, tx *sql.Tx) error {
		job := rig.Job{Name: strconv.Itoa(user), Sleep: 5 * time.Millisecond, FailRate: 0.2}
		err := tx.QueryRowContext(ctx, `UPDATE users SET version = version + 1 WHERE id = $1 RETURNING version`, user).Scan(&job.N)
		if err == nil {
			_, err = bus.Dispatch(ctx, job, messenger.LatestOnly(job.Name), sqltx.SQL(tx))
		}
		return err
	})
}

// replaySyncs checks each user's turns, and returns the version that each has reached.
// A run with no end is over only if its process was killed, and wrote no more.
func replaySyncs(t *testing.T, journal rig.Entries, killed map[int]bool) map[string]int {
	t.Helper()
	lastWord := map[int]int{}
	for i, e := range journal {
		lastWord[e.PID] = i
	}
	synced, latest := map[string]int{}, map[string]rig.Entry{}
	for i, e := range journal {
		switch before := latest[e.Name]; {
		case e.Step == rig.Interrupted:
			continue
		case e.Step == rig.Done:
			synced[e.Name] = e.N
		case e.Step != rig.Started:
		case e.N < before.N:
			t.Errorf("%+v went back from %+v", e, before)
		case before.Step == rig.Started && (!killed[before.PID] || lastWord[before.PID] > i):
			t.Errorf("%+v overlaps %+v", e, before)
		}
		latest[e.Name] = e
	}
	return synced
}
