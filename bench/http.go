package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const httpToken = "the-benchmarks-token"

// A server is `worker dashboard` on a new database.
type server struct {
	installation
	url    string
	client *http.Client
}

func (t *trial) serve() server {
	var address string
	t.step(func() error {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		address = free.Addr().String()
		return free.Close()
	})
	s := server{
		installation: t.install(fmt.Sprintf("http: {listen: %q, token: %s}", address, httpToken)),
		url:          "http://" + address, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxCallers}},
	}
	s.start("dashboard")
	t.until(10*time.Millisecond, func() bool { return s.request(t.ctx, http.MethodGet, "/api/openapi.yaml", "") == nil })
	return s
}

func (s server) request(ctx context.Context, method, path, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+httpToken)
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

var dispatchOverHTTP = workload{
	name:    "http-dispatch",
	needs:   onPostgres,
	only:    oursAndRiver,
	metrics: []metric{{title: "dispatch over HTTP, 64 clients (River in process)", unit: perSecond, ratio: 1}},
	run: func(t *trial) []float64 {
		const warmUp, full = 1000, 30_000
		if t.contender.role != ours {
			return []float64{dispatchRate(t, load{Count: full, Callers: maxCallers})}
		}
		s, count := t.serve(), t.scaled(full)
		s.dispatch(warmUp)
		t.checkpoint(s.dsn)
		elapsed := s.dispatch(count)
		t.expectNumber(s.dsn, countMessages, warmUp+count)
		return []float64{rateOf(count, elapsed)}
	},
}

func (s server) dispatch(count int) time.Duration {
	body, start := fmt.Sprintf(`{"type":%q,"body":%s}`, messageType, sampleBody), time.Now()
	s.trial.step(func() error {
		var taken atomic.Int64
		clients, ctx := errgroup.WithContext(s.trial.ctx)
		for range maxCallers {
			clients.Go(func() (err error) {
				for err == nil && taken.Add(1) <= int64(count) {
					err = s.request(ctx, http.MethodPost, "/api/messages", body)
				}
				return err
			})
		}
		return clients.Wait()
	})
	return time.Since(start)
}

var timedPages = []string{
	"/", "/?span=day", "/messages", "/messages?key=absent", "/messages?type=absent", "/message?id=1",
	"/dead-letters", "/dead-letters?type=" + messageType, "/workers", "/schedules",
}

var pages = workload{
	name:  "pages",
	needs: onPostgres,
	only:  onlyOurs,
	long:  true,
	metrics: func() (metrics []metric) {
		for _, page := range timedPages {
			metrics = append(metrics, metric{title: "`" + page + "` on 1,100,000 rows, slowest of 5", unit: milliseconds, bound: listing})
		}
		return metrics
	}(),
	run: func(t *trial) (slowest []float64) {
		s := t.serve()
		t.insertWaiting(s.dsn, t.scaled(1_000_000))
		t.insertDead(s.dsn, t.scaled(100_000))
		for _, page := range timedPages {
			var times []time.Duration
			for range 5 {
				start := time.Now()
				t.step(func() error { return s.request(t.ctx, http.MethodGet, page, "") })
				times = append(times, time.Since(start))
				t.sleep(t.scaledTime(100 * time.Millisecond))
			}
			slowest = append(slowest, quantile(inMilliseconds(times...), 1))
		}
		return slowest
	},
}

var drainWatched = workload{
	name:    "watched",
	needs:   onPostgres,
	only:    onlyOurs,
	long:    true,
	metrics: againstPlain("drain of a million, five dashboards open and metrics scraped", 95),
	run:     func(t *trial) []float64 { return withShare(watchedRate(t, 0), watchedRate(t, 5)) },
}

func watchedRate(t *trial, viewers int) float64 {
	defer t.scope()()
	s, count, dead := t.serve(), t.scaled(1_000_000), t.scaled(100_000)
	t.insertWaiting(s.dsn, count)
	t.insertDead(s.dsn, dead)
	worker := t.start(s.dsn)
	for range viewers {
		s.keepAsking("/", 2*time.Second)
	}
	if viewers > 0 {
		s.keepAsking("/metrics", 5*time.Second)
	}
	t.sleep(t.scaledTime(3 * time.Second)) // the pages are open before the drain begins
	start := time.Now()
	worker.consume(handling{})
	worker.await(count)
	return rateOf(count, time.Since(start))
}

func (s server) keepAsking(path string, every time.Duration) {
	ctx, cancel := context.WithCancel(s.trial.ctx)
	var asking sync.WaitGroup
	asking.Go(func() {
		for ctx.Err() == nil {
			if err := s.request(ctx, http.MethodGet, path, ""); err != nil && ctx.Err() == nil {
				s.trial.abort(err)
			}
			select {
			case <-time.After(every):
			case <-ctx.Done():
			}
		}
	})
	s.trial.onEnd(func() error { cancel(); asking.Wait(); return nil })
}
