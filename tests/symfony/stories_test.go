package symfony_test

// These stories hold for any store that PHP shares: run them on a shop with other DSNs.

func phpProducesAndWeConsume(s *shop) {
	s.php("shop:send", "json", "--orders=1").ok()
	s.php("shop:send", "native", "--orders=1").ok()
	s.worker("messenger:consume", "json", "native", "--limit=2").ok()
	s.wantJournal(sentByPHP("go", 1, 1), sentByPHP("go", 1, 1))
}

func weProduceAndPHPConsumes(s *shop) {
	s.php("messenger:setup-transports").ok()
	s.with("SEND=json").worker("check").ok()
	s.worker("dispatch", `App\Message\Invoice`, `{"number":8}`, "--header", "Trace=1").ok()
	s.with("SEND=native").worker("check").fails("native serializer")
	s.php("messenger:consume", "json", "--limit=2", "--sleep=0.05").ok()
	s.wantJournal("php 1 order 7 [] - 1970-01-01T00:00:00+00:00", "php 1 invoice 8")
}

// The two sides take turns to fail a message, until its three retries are used up.
func retryCountsAgree(s *shop) {
	s.php("shop:send", "json", "--orders=1").ok()
	for range 2 {
		s.with("FAIL=1").php("messenger:consume", "json", "--limit=1", "--sleep=0.05").ok()
		s.with("FAIL=1").worker("consume", "json", "--limit=1").ok()
	}
	s.wantJournal(sentByPHP("php", 1, 1), sentByPHP("go", 2, 1), sentByPHP("php", 3, 1), sentByPHP("go", 4, 1))
}

func nativeMessageComesBackFromOurFailureTransport(s *shop) {
	s.configure("failure_transport: ours\ntransports: {native: {retry_strategy: {max_retries: 1}}}")
	s.php("shop:send", "native", "--orders=1").ok()
	s.with("FAIL=1").worker("consume", "native", "--limit=2").ok()
	s.worker("messenger:failed:show", `--class-filter=App\Message\Order`).ok("Go is out of beans")
	s.worker("messenger:failed:retry", "--all", "--force").ok("Retried 1")
	s.php("messenger:consume", "native", "--limit=1", "--sleep=0.05").ok()
	s.wantJournal(sentByPHP("go", 1, 1), sentByPHP("go", 2, 1), sentByPHP("php", 1, 1))
}
