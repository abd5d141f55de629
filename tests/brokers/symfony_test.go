package brokers_test

import (
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/tests/internal/rig"
)

// php runs a command of the Symfony application, whose transport "json" is our "async".
func (s *site) php(args ...string) {
	s.t.Helper()
	env := []string{"JSON_DSN=" + s.async, "NATIVE_DSN=" + s.native, "JOURNAL=" + s.Path("shop.log")}
	if _, err := os.Stat(s.Path("fail")); err == nil {
		env = append(env, "FAIL=1")
	}
	php := testenv.Require(s.t, "php", "php-symfony-messenger")
	rig.Command(s.t, "../symfony/shop", env, php, append([]string{"bin/console", "--no-interaction"}, args...)...)
}

func (s *site) phpConsumes(transport string) {
	s.t.Helper()
	s.php("messenger:consume", transport, "--limit=1", "--sleep=0.05", "--time-limit=50")
}

// wantLog matches the attempts of both sides, a pattern for each.
func (s *site) wantLog(lines ...string) {
	s.t.Helper()
	log, err := os.ReadFile(s.Path("shop.log"))
	if s.must(err); !regexp.MustCompile("^" + strings.Join(lines, ".*\n") + ".*\n$").Match(log) {
		s.t.Errorf("the attempts are\n%swant %q", log, lines)
	}
}

func phpProducesAndWeConsume(s *site) {
	s.php("shop:send", "json", "--orders=1")
	s.php("shop:send", "json", "--orders=1", "--delay=300")
	s.php("shop:send", "native", "--orders=1", "--delay=300")
	s.Must("consume", "async", "native", "--limit=3")
	const order = `go 1 .*"tags":\["hot","caf`
	s.wantLog(order, order, order)
}

// On RabbitMQ both sides declare the same delay queue, and must agree on it.
func weProduceAndPHPConsumes(s *site) {
	s.Must("dispatch", `App\Message\Invoice`, `{"number":7}`)
	s.phpConsumes("json")
	s.php("shop:send", "json", "--invoices=1", "--delay=800")
	s.phpConsumes("json")
	start := time.Now()
	s.Must("dispatch", `App\Message\Invoice`, `{"number":8}`, "--delay=800ms")
	if s.phpConsumes("json"); time.Since(start) < 800*time.Millisecond {
		s.t.Error("PHP got a delayed message early")
	}
	s.wantLog("php 1 invoice 7", "php 1 invoice 1", "php 1 invoice 8")
}

// On RabbitMQ, PHP names its queue after the DSN's path even if an option names the exchange.
func importReadsPHPsQueue(s *site) {
	if s.onRabbitMQ() {
		s.async += "?exchange[name]=exchange-" + s.name
	}
	s.php("shop:send", "json", "--orders=1")
	s.must(os.MkdirAll(s.Path("shop/config/packages"), 0o755))
	s.Write("shop/config/packages/messenger.yaml", "framework: {messenger: {transports: {async: '"+s.async+"'}}}")
	s.Configure(`
symfony: shop
handlers: {'App\Message\Order': {exec: [sh, -c, 'echo go >> shop.log']}}`)
	s.Must("consume", "async", "--stop-when-empty")
	s.wantLog("go")
}

func retryCountsAgree(s *site) {
	s.Write("fail", "")
	s.php("shop:send", "json", "--orders=1")
	for range 2 {
		s.phpConsumes("json")
		s.Must("consume", "async", "--limit=1")
	}
	s.wantLog("php 1 order 1", "go 2", "php 3 order 1", "go 4")
	if letters := s.DeadLetters(); len(letters) != 1 {
		s.t.Errorf("the dead letters are %+v", letters)
	}
}

func nativeMessageSurvivesOurRetry(s *site) {
	s.php("shop:send", "native", "--orders=1")
	s.Write("fail", "")
	s.Must("consume", "native", "--limit=1")
	s.must(os.Remove(s.Path("fail")))
	s.phpConsumes("native")
	s.wantLog("go 1", `php 1 order 1 \[hot café\]`)
}
