package dashboard

import (
	"net/http"

	"github.com/messenger/messenger/internal/doctor"
)

// findingPages says where to go about a finding, by its check.
var findingPages = map[string]string{
	"dead_letters": "dead-letters", "blocked_key": "messages?state=blocked", "long_running": "messages?state=running",
	"unconsumed": "workers", "starved": "workers", "silent_worker": "workers", "crash_loop": "workers", "reload": "workers",
}

func pageOfFinding(f doctor.Finding) string { return findingPages[f.Check] }

func (d *Dashboard) findings(r *http.Request) (map[string]doctor.Findings, error) {
	found, err := d.snapshot.findings.fresh(r.Context())
	return map[string]doctor.Findings{"findings": append(doctor.Findings{}, found...)}, err
}
