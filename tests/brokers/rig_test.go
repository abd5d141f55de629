// Package brokers_test runs the real binary on RabbitMQ and Redis, also beside
// Debian's Symfony Messenger.
package brokers_test

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/app/brokers"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	tellStories(t, testenv.NewRabbitMQ(t), "/%2f/")
}

func TestRedis(t *testing.T) {
	t.Parallel()
	tellStories(t, testenv.NewRedis(t, testenv.RedisOptions{Durable: true}), "/")
}

type broker interface {
	DSN() string
	Kill() error
	Start() error
}

// tellStories shares one broker, as RabbitMQ takes seconds to start.
func tellStories(t *testing.T, b broker, pathPrefix string) {
	t.Run("while it runs", func(t *testing.T) {
		for name, story := range map[string]func(*site){
			"the café runs":                       cafeRuns,
			"priority holds across stores":        priorityHoldsAcrossStores,
			"a dead letter goes to SQL and back":  deadLetterGoesToSQLAndBack,
			"a binary body is buried intact":      binaryBodyIsBuriedIntact,
			"a killed worker loses nothing":       killedWorkerLosesNothing,
			"a poison message ends":               poisonMessageEnds,
			"a slow handler keeps only its own":   slowHandlerKeepsOnlyItsOwn,
			"PHP produces and we consume":         phpProducesAndWeConsume,
			"we produce and PHP consumes":         weProduceAndPHPConsumes,
			"both sides count the same retries":   retryCountsAgree,
			"an import reads PHP's own queue":     importReadsPHPsQueue,
			"PHP reads its own format after ours": nativeMessageSurvivesOurRetry,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				story(newSite(t, b, pathPrefix))
			})
		}
	})
	t.Run("a restart loses nothing", func(t *testing.T) { restartLosesNothing(newSite(t, b, pathPrefix)) })
}

// A site has the transports "async" and "native" on the broker, and "sql" in SQLite.
type site struct {
	*rig.Site
	t             *testing.T
	broker        broker
	name          string // of async's queue or stream
	async, native string // their DSNs
}

const config = `
lease: 2s
retry_strategy: {max_retries: 3, delay: 50ms, multiplier: 1}
transports:
  sql: {}
  async: {dsn: %q}
  native: {dsn: %q, serializer: php}
routing: {"*": async}
handlers:
  'App\Message\Order':
    exec: [sh, -c, 'echo "go $MESSENGER_ATTEMPT $(cat)" >> shop.log; test ! -e fail']
`

func newSite(t *testing.T, b broker, pathPrefix string) *site {
	s := &site{t: t, broker: b, name: rand.Text()}
	s.async = b.DSN() + pathPrefix + s.name
	s.native = s.async + "-native"
	if !s.onRabbitMQ() {
		s.async, s.native = s.async+"?delete_after_ack=true", s.native+"?delete_after_ack=true"
	}
	s.Site = rig.New(t, testenv.SQLite(t), fmt.Sprintf(config, s.async, s.native))
	return s
}

func (s *site) onRabbitMQ() bool { return strings.HasPrefix(s.async, "amqp") }

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// send dispatches n copies of a job, as a Go producer would.
func (s *site) send(n int, job rig.Job, stamps ...messenger.Stamp) {
	s.t.Helper()
	a, err := app.Open(s.t.Context(), s.Path("config.yaml"), append(brokers.Options(), app.WithLogger(slog.New(slog.DiscardHandler)))...)
	s.must(err)
	defer a.Close()
	jobs := make([]rig.Job, n)
	for i := range jobs {
		jobs[i], job.N = job, job.N+1
	}
	_, err = messenger.DispatchAll(s.t.Context(), a.Bus, jobs, stamps...)
	s.must(err)
}

// awaitEach waits until each of n numbered jobs is done.
func (s *site) awaitEach(name string, n int) {
	s.t.Helper()
	s.Eventually("every "+name+" to be done", func() bool {
		done := map[int]bool{}
		for _, e := range s.Journal().Of(rig.Done, name) {
			done[e.N] = true
		}
		return len(done) == n
	})
}
