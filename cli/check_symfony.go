package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/transport"
)

// checkedSymfony is what was taken from a Symfony project, and what was not.
type checkedSymfony struct {
	Project      string   `json:"project"`
	Environment  string   `json:"environment"`
	Files        []string `json:"files"`
	Transports   []string `json:"transports"`
	Routes       []string `json:"routes"`
	Ignored      []string `json:"ignored"`
	Notes        []string `json:"notes"`
	SchemaFilter string   `json:"schema_filter,omitempty"`
}

func describeSymfony(a *app.App) *checkedSymfony {
	c, from := a.Config, a.Config.Imported
	if from == nil {
		return nil
	}
	described := &checkedSymfony{
		Project: c.Symfony, Environment: from.Environment, Files: from.Files,
		Transports: from.Transports, Routes: from.Routes, Ignored: from.Ignored, Notes: from.Notes,
	}
	if !a.Store.IsSQLite() && cmp.Or(c.Schema, "public") != "public" {
		described.SchemaFilter = fmt.Sprintf(`~^(?!"?%s"?\.)~`, regexp.QuoteMeta(c.Schema))
	}
	return described
}

func (s *checkedSymfony) text(t *table) {
	if s == nil {
		return
	}
	t.row()
	t.row(fmt.Sprintf("From the Symfony project %s, for APP_ENV=%s:", s.Project, s.Environment))
	for _, line := range []struct {
		title string
		items []string
	}{{"read", s.Files}, {"transports", s.Transports}, {"routes", s.Routes}, {"no meaning here", s.Ignored}} {
		if len(line.items) > 0 {
			t.row("  " + line.title + ": " + strings.Join(line.items, ", "))
		}
	}
	for _, note := range s.Notes {
		t.row("  note: " + note)
	}
	if s.SchemaFilter != "" {
		t.row("  If this is Doctrine's database too, its migrations will drop our tables unless doctrine.yaml has, under dbal:")
		t.row("    schema_filter: '" + s.SchemaFilter + "'")
	}
}

// sharingRules describes a transport that PHP may read too.
func sharingRules(a *app.App, t config.Transport) (rules []string) {
	routed, _ := a.Bus.Transport(t.Name)
	if _, shared := routed.Store.(transport.Shared); !shared {
		return nil
	}
	if t.Serializer == "php" && !a.Config.IsFailureTransport(t.Name) {
		rules = append(rules, "PHP's format so no dispatch")
	}
	lacks := (transport.Keys | transport.TTL | transport.Limits | transport.Transactions | transport.Listing) &^ routed.Store.Abilities()
	return append(rules, "lacks "+strings.ReplaceAll(lacks.String(), ", ", "/"))
}

// usableTransports leaves out those of a Symfony project that only PHP can use.
func usableTransports(c *config.Config) []string {
	return slices.DeleteFunc(c.TransportNames(), c.IsForPHP)
}

// leftToPHP reports whether a route needs no handler here.
func leftToPHP(c *config.Config, route config.Route) bool {
	return c.Imported != nil && slices.Contains(c.Imported.Routes, route.Pattern)
}
