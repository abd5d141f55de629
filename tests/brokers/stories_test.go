package brokers_test

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	redigo "github.com/gomodule/redigo/redis"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/tests/internal/rig"
)

var cafeStory = regexp.MustCompile("(?s)handled +latte.*handled +chore.*handled +cappuccino.*handled +mocha.*dead letter +decaf.*handled +macchiato")

func cafeRuns(s *site) {
	if got := s.Must("demo", "--dsn", s.broker.DSN()); !cafeStory.MatchString(got.Stdout) {
		s.t.Errorf("the story is\n%s%s", got.Stdout, got.Stderr)
	}
}

func priorityHoldsAcrossStores(s *site) {
	for _, order := range [][]string{{"sql", "async"}, {"async", "sql"}} {
		before := len(s.Journal().Of(rig.Started, ""))
		s.send(30, rig.Job{Name: "low"}, messenger.To(order[1]))
		s.send(30, rig.Job{Name: "high"}, messenger.To(order[0]))
		var stats struct {
			Transports map[string]struct{ Count int }
		}
		if s.JSON(&stats, "stats"); stats.Transports["async"].Count != 30 {
			s.t.Errorf("the stats are %+v, want 30 on the broker", stats)
		}
		s.Must("consume", order[0], order[1], "--stop-when-empty")
		started := s.Journal().Of(rig.Started, "")[before:]
		if first := slices.IndexFunc(started, func(e rig.Entry) bool { return e.Name == "low" }); first != 30 || len(started) != 60 {
			s.t.Errorf("consume %s started %d, with the first low one at %d", order, len(started), first)
		}
	}
}

func deadLetterGoesToSQLAndBack(s *site) {
	s.send(1, rig.Job{Name: "doomed", Fail: 100})
	s.Must("consume", "async", "--limit=4")
	if letters := s.DeadLetters(); len(letters) != 1 {
		s.t.Fatalf("the dead letters are %+v", letters)
	}
	s.Must("failed", "retry", "--all", "--force")
	s.Must("consume", "async", "--limit=1")
	if again := s.Await(rig.Started, "doomed", 5); again.Attempt != 1 || len(s.DeadLetters()) != 0 {
		s.t.Errorf("it came back as attempt %d, and left %+v", again.Attempt, s.DeadLetters())
	}
}

func binaryBodyIsBuriedIntact(s *site) {
	body := []byte("\x1f\x8b\x00\xff binary")
	s.Must("consume", "async", "--stop-when-empty") // sets the queue up
	s.publishRaw(body)
	s.Must("consume", "async", "--limit=1")
	var stored string
	s.must(s.DB().QueryRow(`SELECT body FROM messenger_messages WHERE origin = 'async'`).Scan(&stored))
	if got, _ := base64.StdEncoding.DecodeString(stored); !bytes.Equal(got, body) {
		s.t.Errorf("the dead letter's body is %q", stored)
	}
}

func (s *site) publishRaw(body []byte) {
	if !s.onRabbitMQ() {
		conn, err := redigo.DialURL(s.broker.DSN())
		s.must(err)
		defer conn.Close()
		_, err = conn.Do("XADD", s.name, "*", "message", body)
		s.must(err)
		return
	}
	conn, err := amqp091.Dial(s.broker.DSN())
	s.must(err)
	defer conn.Close()
	ch, err := conn.Channel()
	s.must(err)
	s.must(ch.Publish(s.name, "", false, false, amqp091.Publishing{Body: body}))
	s.must(ch.Close())
}

func killedWorkerLosesNothing(s *site) {
	s.send(100, rig.Job{Name: "job", Await: "go"})
	victim := s.Start("consume", "async", "--concurrency=8")
	s.Await(rig.Started, "job", 8)
	victim.Signal(syscall.SIGKILL)
	victim.Wait()
	s.Release("go")
	s.Start("consume", "async")
	s.awaitEach("job", 100)
}

func poisonMessageEnds(s *site) {
	s.send(1, rig.Job{Name: "poison", Crash: rig.Exit})
	s.send(20, rig.Job{Name: "job"})
	for crashes := 0; s.Run("consume", "async", "--stop-when-empty").Status != 0; crashes++ {
		if crashes == 6 {
			s.t.Fatal("it is still crashing workers")
		}
	}
	s.awaitEach("job", 20)
	if letters := s.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, "worker died") {
		s.t.Errorf("the dead letters are %+v", letters)
	}
}

// The other jobs take longer than a lease, through which the slow one must stay where it is.
func slowHandlerKeepsOnlyItsOwn(s *site) {
	s.send(1, rig.Job{Name: "slow", Await: "go"})
	s.send(30, rig.Job{Name: "job", Sleep: 100 * time.Millisecond})
	s.Start("consume", "async")
	s.Await(rig.Started, "slow", 1)
	s.Start("consume", "async")
	s.awaitEach("job", 30)
	s.Release("go")
	s.awaitEach("slow", 1)
	if starts := s.Journal().Of(rig.Started, "slow"); len(starts) != 1 {
		s.t.Errorf("it started %d times", len(starts))
	}
}

func restartLosesNothing(s *site) {
	s.send(200, rig.Job{Name: "job", Await: "go"})
	s.send(5, rig.Job{Name: "delayed"}, messenger.Delay(2*time.Second))
	worker := s.Start("consume", "async", "--concurrency=4")
	s.Await(rig.Started, "job", 4)
	s.must(s.broker.Kill())
	s.Release("go")
	worker.AwaitLog("will keep trying")
	s.must(s.broker.Start())
	s.awaitEach("job", 200)
	s.awaitEach("delayed", 5)
	worker.Stop()
	if letters := s.DeadLetters(); len(letters) > 0 || strings.Contains(worker.Log(), "guest") {
		s.t.Errorf("the dead letters are %+v, and the log is\n%s", letters, worker.Log())
	}
}
