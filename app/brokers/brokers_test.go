package brokers_test

import (
	"encoding/pem"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/app/brokers"
	"github.com/messenger/messenger/config"
)

func open(t *testing.T, dsns ...string) (*app.App, error) {
	c := &config.Config{Dir: t.TempDir(), Database: "sqlite://test.db"}
	for i, dsn := range dsns {
		c.Transports = append(c.Transports, config.Transport{Name: string(rune('a' + i)), DSN: dsn})
	}
	a, err := app.New(t.Context(), c, brokers.Options()...)
	if err == nil {
		t.Cleanup(func() { a.Close() })
	}
	return a, err
}

func TestABadDSNIsExplainedWithoutItsPassword(t *testing.T) {
	for dsns, want := range map[string]string{
		"amqp://u:hunter2@localhost?exchange[typ]=topic":               `did you mean "exchange[type]"?`,
		"amqp://u:hunter2@localhost?queues[q][binding_key][0]=k":       `did you mean "queues[q][binding_keys][0]"?`,
		"amqp://localhost?pasword=hunter2":                             `did you mean "password"?`,
		"amqp://u:hunter2@localhost?exchange[type]=fan":                "must be fanout",
		"amqp://u:12/hunter2@localhost":                                "%2F",
		"amqp://u:hunter2%@localhost":                                  "not a valid URL",
		"amqp://u:hunter2@localhost amqp://u:hunter2@localhost/%2f":    `also reads the queue "messages"`,
		"redis://hunter2@localhost?redeliver_timout=1":                 `did you mean "redeliver_timeout"?`,
		"redis://hunter2@localhost?dbindex=-1":                         "whole number",
		"redis://hunter2#1@localhost":                                  "%23",
		"redis://hunter2@localhost,redis://hunter2@localhost:1":        "clusters are not supported",
		"redis://hunter2@localhost redis://hunter2@localhost/messages": `also reads the stream "messages"`,
	} {
		_, err := open(t, strings.Fields(dsns)...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", dsns, err, want)
		}
	}
}

// The server speaks neither protocol, so the furthest that a store gets is past the handshake.
func TestTLSChecksTheServersCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog, server.Config.ReadTimeout = log.New(io.Discard, "", 0), 500*time.Millisecond
	server.StartTLS()
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	at := server.Listener.Addr().String()
	for dsn, trusted := range map[string]bool{
		"amqps://" + at: false, "amqps://" + at + "?cacert=" + ca: true,
		"rediss://" + at: false, "rediss://" + at + "?ssl[cafile]=" + ca: true,
	} {
		a, err := open(t, dsn)
		if err != nil {
			t.Fatal(err)
		}
		first, _ := a.Bus.Transport("a")
		if _, err = first.Store.Depth(t.Context(), []string{"a"}); err == nil || strings.Contains(err.Error(), "unknown authority") == trusted {
			t.Errorf("%s: got %v", dsn, err)
		}
	}
}
