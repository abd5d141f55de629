package config

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func manual() string { return string(must(os.ReadFile("../docs/config.md"))) }

func TestTheManualListsExactlyTheKeysThatAreRead(t *testing.T) {
	read := map[string][]string{}
	for heading, known := range map[string]keys{
		"Top level":      new(Config).keys(),
		"retry_strategy": new(RetryStrategy).keys(),
		"transports":     new(Transport).keys(),
		"rate_limit":     new(Rate).keys(),
		"handlers":       new(Handler).keys(new(commands)),
		"webhook":        new(Webhook).keys(),
		"mail":           new(Mail).keys(),
		"pools":          new(Pool).keys(new(commands)),
		"processes":      new(Processes).keys(),
		"schedule":       new(Schedule).keys(),
		"alerts":         new(Alert).keys(new(commands)),
		"http":           new(HTTP).keys(),
	} {
		read[heading] = slices.Sorted(maps.Keys(known))
	}

	listed, heading := map[string][]string{}, ""
	row := regexp.MustCompile("^\\| `(\\w+)` \\|")
	for line := range strings.Lines(manual()) {
		if strings.HasPrefix(line, "##") {
			heading = strings.Trim(line, "# \n")
		} else if match := row.FindStringSubmatch(line); match != nil {
			listed[heading] = append(listed[heading], match[1])
			slices.Sort(listed[heading])
		}
	}
	if !reflect.DeepEqual(listed, read) {
		t.Errorf("docs/config.md lists\n%v\nbut the code reads\n%v", listed, read)
	}
}

func TestTheManualsExampleLoads(t *testing.T) {
	t.Setenv("DATABASE_URL", "postgres://localhost/shop")
	t.Setenv("MAILER_DSN", "smtp://localhost")
	t.Setenv("ALERT_URL", "https://chat.example/hook")
	t.Setenv("HOOK_SECRET", "a")
	t.Setenv("WORKER_TOKEN", "b")
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(manual())[1]
	if err := load(t, t.TempDir(), example).Check(); err != nil {
		t.Error(err)
	}
}
