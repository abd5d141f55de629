package symfony_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
)

func TestPHPProducesAndWeConsume(t *testing.T) { eachTable(t, phpProducesAndWeConsume) }
func TestWeProduceAndPHPConsumes(t *testing.T) { eachTable(t, weProduceAndPHPConsumes) }

func TestNativeMessageComesBackFromOurFailureTransport(t *testing.T) {
	eachTable(t, nativeMessageComesBackFromOurFailureTransport)
}

func TestPHPListsAndRetriesWhatWeFailed(t *testing.T) {
	eachTable(t, func(s *shop) {
		retryCountsAgree(s)
		s.worker("failed", "show", "--transport=failed").fails("bin/console messenger:failed:show")
		s.php("messenger:failed:show").ok(`App\Message\Order`, "Go is out of beans")
		const id = "3" // each of PHP's two retries made a new row
		s.php("messenger:failed:show", id).ok("Go is out of beans", "json")
		s.php("messenger:failed:retry", id, "--force").ok()
		if got := s.journal()[4:]; !slices.Equal(got, []string{sentByPHP("php", 1, 1)}) {
			s.Errorf("PHP's retry added %q to the journal", got)
		}
	})
}

func TestPHPRetriesANativeMessageThatWeFailed(t *testing.T) {
	eachTable(t, func(s *shop) {
		s.php("shop:send", "native", "--orders=1").ok()
		s.with("FAIL=1").worker("consume", "native", "--limit=4").ok()
		s.php("messenger:failed:retry", "1", "--force", "--transport=native_failed").ok()
		s.wantJournal(sentByPHP("go", 1, 1), sentByPHP("go", 2, 1), sentByPHP("go", 3, 1), sentByPHP("go", 4, 1), sentByPHP("php", 1, 1))
	})
}

func TestBothConsumeOneQueueOfMixedTypes(t *testing.T) {
	eachTable(t, func(s *shop) {
		const each = 100
		s.php("shop:send", "native", "--orders=2", "--invoices=2").ok()
		s.worker("consume", "native", "--stop-when-empty").ok("leaving a type")
		s.wantJournal(sentByPHP("go", 1, 1), sentByPHP("go", 1, 2))
		s.php("messenger:consume", "native", "--limit=2").ok()

		worker := s.worker("consume", "native")
		producer := s.php("shop:send", "native", fmt.Sprint("--orders=", each), fmt.Sprint("--invoices=", each))
		testenv.Eventually(s.T, "every message", func() bool {
			// On SQLite, PHP's worker exits when three claims in a row meet any other writer.
			php := s.php("messenger:consume", "native", "--sleep=0.05", "--time-limit=1")
			if err := php.cmd.Wait(); err != nil && !strings.Contains(php.output.String(), "database is locked") {
				s.Fatalf("PHP's worker ended with %v:\n%s", err, &php.output)
			}
			return len(s.journal()) >= 4+2*each
		})
		producer.ok()
		worker.stop()

		var handled []string
		for _, line := range s.journal()[4:] {
			_, what, _ := strings.Cut(line, " ")
			handled = append(handled, what)
		}
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(handled)))); len(handled) != 2*each || distinct != 2*each {
			s.Errorf("%d messages were handled in %d attempts, want %d of each", distinct, len(handled), 2*each)
		}
		s.worker("messenger:stats", "native", "--format=json").ok(`"count": 0`, `"running": 0`)
	})
}

func TestPHPIsWokenOnATableThatWeCreated(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.Database(t), "POLL_MS=3600000")
	s.worker("messenger:setup-transports").ok("messenger_messages")
	php := s.php("messenger:consume", "json", "--sleep=0.01")
	testenv.Eventually(t, "PHP to take three messages", func() bool { // it misses those that come before its LISTEN
		s.worker("dispatch", `App\Message\Invoice`, `{"number":1}`).ok()
		return len(s.journal()) >= 3
	})
	php.stop()
}

func TestLocalTimesOfOlderSymfony(t *testing.T) {
	eachTable(t, func(s *shop) {
		s.with("PHP_TIMEZONE=Asia/Tokyo").php("shop:send", "json", "--orders=1").ok()
		s.worker("consume", "json", "--time-limit=1").ok("skew=9h")
		s.wantJournal()
		s.configure("transports: {json: {options: {timezone: Asia/Tokyo}}}")
		s.worker("consume", "json", "--limit=1").ok()
		s.wantJournal(sentByPHP("go", 1, 1))
	})
}

func TestSupervisorFreesACrashedWorkersRow(t *testing.T) {
	eachTable(t, func(s *shop) {
		s.configure("lease: 10m\npools: {main: {consume: [native]}}")
		s.php("shop:send", "native", "--orders=1").ok()
		supervisor := s.with("CRASH=1").worker("supervise")
		s.awaitJournal(2)
		supervisor.stop()
		s.wantJournal(sentByPHP("go", 1, 1), sentByPHP("go", 2, 1))
	})
}

func TestCheckAndSpellings(t *testing.T) {
	t.Parallel()
	database := testenv.Database(t)
	s := newShop(t, database, "NATIVE_FAILED_DSN=sqs://default")
	s.configure("database: ${DATABASE_URL}\nschema: worker")
	s.worker("check").ok("APP_ENV=prod", `routes: App\Message\*`, "no meaning here: default_bus", "lacks keys",
		"native_failed is for PHP alone", "the dead letters of native go to worker_failed", `schema_filter: '~^(?!"?worker"?\.)~'`)
	s.worker("dispatch", `App\Message\Order`, "--key=k").fails("does not support keys")
	s.with("DATABASE_URL=mysql://localhost/shop").worker("check").fails("MySQL")

	s.php("shop:send", "json", "--orders=1").ok()
	s.php("shop:send", "native", "--orders=1").ok()
	if output := s.worker("messenger:consume", "--all", "--exclude-receivers=json", "--stop-when-empty", "-q", "-n", "--env=prod", "--no-debug",
		"--keepalive", "--no-reset", "-b", "messenger.bus.default", "-f", "0", "-m", "1G", "-t", "3600").ok(); output != "" {
		t.Errorf("a quiet worker printed %q", output)
	}
	s.wantJournal(sentByPHP("go", 1, 1))
	s.worker("messenger:stats", "--format=txt").ok("json", "cannot be counted")
	s.worker("messenger:stop-workers").ok("0 workers")
	s.worker("messenger:failed:remove", "--all", "--force", "--show-messages").ok("Removed 0", "are Symfony's")
	s.worker("messenger:consume", "json", "--queues=a").fails("consumed whole")

	s.configure("database: ${DATABASE_URL}")
	s.worker("check").fails("set schema")
	s.configure("transports: {json: {rate_limit: 5/s}}")
	s.worker("check").fails("rate_limit", "does not support")
}
