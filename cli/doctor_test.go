package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDoctorFailsForAFaultButNotForAdvice(t *testing.T) {
	t.Parallel()
	p := newProject(t, twoTransports)
	want := func(status int, words string) {
		t.Helper()
		var report doctorReport
		asJSON, asText := p.run(t, "doctor --format json", ""), p.run(t, "doctor", "")
		if err := json.Unmarshal([]byte(asJSON.stdout), &report); err != nil || asJSON.status != status || report.OK != (status == 0) {
			t.Errorf("got %+v, %v; want status %d", asJSON, err, status)
		}
		if asText.status != status || !strings.Contains(asText.stdout, words) {
			t.Errorf("got %+v; want status %d and %q", asText, status, words)
		}
	}
	want(1, "messenger.db")
	if files, _ := os.ReadDir(filepath.Dir(p.config)); len(files) != 1 {
		t.Errorf("the folder now holds %v", files)
	}
	p.run(t, "migrate", "")
	want(0, "advice: no pool consumes low")
	p.run(t, "dispatch a", "")
	want(1, "worker consume high")

	p = newProject(t, "transprots: {}")
	want(1, "transports")
}
