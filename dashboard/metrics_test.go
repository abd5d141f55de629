package dashboard

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestCountersCarryOnAcrossWorkersAndDashboards(t *testing.T) {
	eachSite(t, func(s *site) {
		const series = `{transport="high",type="job.plain"} `
		s.dispatch(job{})
		s.dispatch(job{Error: "broken"})
		s.work()
		s.eventually("GET /metrics", "messenger_handled_total"+series+"1\n", "messenger_dead_total"+series+"1\n", `messenger_dead_letters{transport="failed"} 1`)

		s.dispatch(job{}, messenger.LatestOnly("latest"))
		s.dispatch(job{}, messenger.LatestOnly("latest"))
		producer := s.open()
		_, err := messenger.DispatchAll(s.Context(), producer.Bus, []job{{}, {}}, messenger.Unique("unique"))
		s.must(err)
		s.must(producer.Close())
		s.work()
		s.serve(Options{Token: token}, "")
		s.eventually("GET /metrics", "messenger_handled_total"+series+"3\n", "messenger_failed_total"+series+"1\n",
			"messenger_superseded_total"+series+"1\n", "messenger_duplicate_total"+series+"1\n")
	})
}

func TestPrometheusReadsTheMetricsThatItsRulesAndTheManualName(t *testing.T) {
	s := sqliteSite(t)
	const awkward = "a \"type\"\\with\nall é"
	s.must(s.app.Store.AddCounts(s.Context(), map[sqlqueue.Series]*sqlqueue.Counts{{Transport: "high", Type: awkward}: {Handled: 1}}))
	s.keepWorker()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(s.eventually("GET /metrics", "messenger_workers{").body))
	s.must(err)
	if got := families["messenger_handled_total"].GetMetric()[0].GetLabel()[1].GetValue(); got != awkward {
		t.Errorf("the type came back as %q", got)
	}

	rules, err := os.ReadFile("../deploy/prometheus-rules.yml")
	s.must(err)
	for _, name := range regexp.MustCompile(`messenger_\w+`).FindAllString(string(rules), -1) {
		if families[name] == nil {
			t.Errorf("the rules use %s, which is not served", name)
		}
	}
	manual, err := os.ReadFile("../docs/monitoring.md")
	s.must(err)
	for name := range families {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestHealthFollowsTheWorkers(t *testing.T) {
	eachSite(t, func(s *site) {
		s.send("GET /healthz", "").want(http.StatusServiceUnavailable, "no worker")
		stop := s.keepWorker()
		s.eventually("GET /healthz", "ok\n").want(http.StatusOK)
		if healthy, err := s.dashboard.ops.Healthy(s.Context(), "another host"); healthy || err != nil {
			s.Errorf("another host is healthy: %v, %v", healthy, err)
		}
		stop()
		s.eventually("GET /healthz", "no worker").want(http.StatusServiceUnavailable)
	})
}

func TestWithoutItsDatabaseItSaysSoAndReportsNoZeros(t *testing.T) {
	t.Parallel()
	proxy, err := testenv.StartProxy(testenv.Database(t))
	if err != nil {
		t.Fatal(err)
	}
	s := newSite(t, proxy.DSN())
	s.must(proxy.Close())
	if got := s.send("GET /healthz", "").want(http.StatusServiceUnavailable); got.body != "the database cannot be read\n" {
		t.Errorf("anyone is told %q", got.body)
	}
	metrics := s.call("GET /metrics", "").want(http.StatusOK, "messenger_database_up 0")
	if strings.Contains(metrics.body, "messenger_messages{") {
		t.Errorf("it made up a backlog:\n%s", metrics.body)
	}
	s.eventually("GET /", `class="fault"`, "unreachable")
	s.call("POST /api/messages", `{"type":"job.a"}`).want(http.StatusServiceUnavailable, `{"error":`)
}
