package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/messenger/messenger/internal/testenv"
	"github.com/messenger/messenger/internal/testenv/smtptest"
)

// TestMain lets the test binary stand in for the example's.
func TestMain(m *testing.M) {
	if os.Getenv("RELEASE") != "" {
		main()
	}
	testenv.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNobodyIsRefundedTwice(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		dir, smtp := t.TempDir(), smtptest.New(t, smtptest.Options{Security: smtptest.NoTLS})
		config, err := os.ReadFile("config.yaml")
		must(t, err)
		withMail := strings.NewReplacer("# - {on", "- {on", "sqlite://var/refunds.db", dsn).Replace(string(config))
		must(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(withMail), 0o600))
		binary, err := os.Executable()
		must(t, err)
		run := func(release, command, want string) {
			t.Helper()
			cmd := exec.CommandContext(t.Context(), binary, strings.Fields(command)...)
			cmd.Dir, cmd.Env = dir, append(os.Environ(), "RELEASE="+release, "MAILER_DSN="+smtp.DSN)
			if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
				t.Fatalf("%s: %v; want %q in\n%s", command, err, want, out)
			}
		}

		outage := filepath.Join(dir, "var", "processor-is-down")
		must(t, os.MkdirAll(outage, 0o700))
		run("good", `dispatch refund.issue {"order":"A1","cents":500}`, "")
		run("good", "consume --limit 1", "the payment processor is down")
		must(t, os.Remove(outage))
		run("good", "consume --limit 1", "refunded 500 cents of order A1")
		if mail := smtp.Mail(); len(mail) > 0 {
			t.Errorf("a retry raised an alert: %s", mail[0].Text)
		}

		run("buggy", `dispatch refund.issue {"order":"B2","cents":1999}`, "")
		run("buggy", `dispatch refund.issue {"order":"C3","cents":250}`, "")
		run("buggy", "consume --limit 2", "alert sent")
		if mail := smtp.Mail(); len(mail) != 1 || mail[0].To[0] != "ops@example.com" || !strings.Contains(mail[0].Text, "cannot write a receipt") {
			t.Fatalf("got the mail %+v", mail)
		}

		run("fixed", "failed retry --all", "2")
		run("fixed", "consume --limit 2", "refunded 1999 cents of order B2")
		run("fixed", "failed show --format json", "[]")

		var paid []string
		payouts, _ := filepath.Glob(filepath.Join(dir, "var", "payouts", "*"))
		for _, payout := range payouts {
			line, err := os.ReadFile(payout)
			must(t, err)
			paid = append(paid, strings.TrimSpace(string(line)))
		}
		if got := fmt.Sprint(paid); got != "[A1 500 B2 1999 C3 250]" {
			t.Errorf("the processor paid %s", got)
		}
	})
}
