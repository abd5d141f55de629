package brokers_test

import (
	"strings"
	"testing"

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
