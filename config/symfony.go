package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/messenger/messenger/internal/symfony"
)

// Import is what [Load] took from a Symfony project.
type Import struct {
	Environment string
	Files       []string // from the project's folder
	Transports  []string
	Routes      []string // their patterns
	// ForPHP lists those of Transports that only PHP can use. They are Unresolved.
	ForPHP []string
	// Ignored lists the settings that have no meaning here.
	Ignored []string
	// Notes say where the worker does other than PHP would.
	Notes []string
	// Sources say where the project's classes are.
	Sources symfony.Sources
}

// An importer lays the config's own entries over a project's.
type importer struct {
	*Config
	project *symfony.Project
}

func (c *Config) importSymfony() error {
	if c.Symfony == "" {
		return nil
	}
	project, err := symfony.Read(c.absolute(c.Symfony), symfony.Host{ReadText: readText, ReadEnv: readEnvFile, LookupEnv: c.lookup})
	if err != nil {
		return Problem{c.Path, c.lines["symfony"], "symfony", err.Error()}
	}
	c.Imported = &Import{Environment: project.Environment, Files: project.Files, Ignored: project.Ignored, Sources: project.Sources}
	i := importer{c, project}
	for _, t := range project.Transports {
		i.addTransport(t)
	}
	i.addConnections()
	i.addFailureTransports()
	i.addRoutes()
	return nil
}

// transport returns the config's entry, which it adds if there is none.
func (i importer) transport(name string) *Transport {
	at := slices.IndexFunc(i.Transports, func(t Transport) bool { return t.Name == name })
	if at < 0 {
		at, i.Transports = len(i.Transports), append(i.Transports, Transport{Name: name})
	}
	return &i.Transports[at]
}

func (i importer) addTransport(from symfony.Transport) {
	_, listed := i.Transport(from.Name)
	t, retry := i.transport(from.Name), from.Retry
	i.Imported.Transports = append(i.Imported.Transports, t.Name)
	t.RetryStrategy = t.RetryStrategy.Over(RetryStrategy{&retry.MaxRetries, &retry.Delay, &retry.Multiplier, &retry.MaxDelay, &retry.Jitter})

	if from.Err != nil && t.DSN == "" {
		i.unresolved(t, from.Err)
		if _, unsupported := errors.AsType[symfony.UnsupportedError](from.Err); unsupported && !listed {
			i.Imported.ForPHP = append(i.Imported.ForPHP, t.Name)
			i.note("transport %s is for PHP alone: %v", t.Name, from.Err)
		}
	}
	t.DSN = cmp.Or(t.DSN, from.DSN)
	if from.Options != nil && (schemeOf(t.DSN) == schemeOf(from.DSN) || from.DSN == "") {
		if schemeOf(t.DSN) == "doctrine" && t.QueueName != "" { // PHP's stamps know a transport by its name
			from.Options["queue_name"], t.QueueName = t.QueueName, ""
		}
		maps.Copy(from.Options, t.Options)
		if strings.HasPrefix(t.DSN, "amqp") {
			symfony.NameQueue(t.DSN, from.Options)
		}
		t.Options, t.Serializer = from.Options, cmp.Or(t.Serializer, from.Serializer)
	}
}

func (i importer) unresolved(t *Transport, err error) {
	t.Unresolved = append(t.Unresolved, Problem{i.Path, i.lines["symfony"], "symfony", fmt.Sprintf("transport %s: %v", shown(t.Name), err)})
}

func (i importer) note(format string, args ...any) {
	i.Imported.Notes = append(i.Imported.Notes, fmt.Sprintf(format, args...))
}

func (i importer) addConnections() {
	for at := range i.Transports {
		t := &i.Transports[at]
		rest, isDoctrine := strings.CutPrefix(t.DSN, "doctrine://")
		if !isDoctrine || t.Options["url"] != "" || len(t.Unresolved) > 0 {
			continue
		}
		connection, _, _ := strings.Cut(rest, "?")
		address, err := i.project.Connection(strings.TrimSuffix(connection, "/"))
		if err != nil {
			i.unresolved(t, err)
			continue
		}
		if t.Options == nil {
			t.Options = map[string]string{}
		}
		t.Options["url"] = address
	}
}

// addFailureTransports leaves the project's to the project's transports: PHP
// deletes from them what it cannot read.
func (i importer) addFailureTransports() {
	named := i.FailureTransport != ""
	if !named && slices.Contains(i.Imported.Transports, "failed") {
		i.FailureTransport = "worker_failed"
	}
	for _, from := range i.project.Transports {
		if slices.Contains(i.Imported.Transports, from.FailureTransport) {
			failure := i.transport(from.FailureTransport)
			failure.FailureTransport = cmp.Or(failure.FailureTransport, failure.Name)
		}
	}
	for _, from := range i.project.Transports {
		t := i.transport(from.Name)
		failure, known := i.Transport(from.FailureTransport)
		switch {
		case named, !known, t.FailureTransport != "", t.Serializer == "", len(t.Unresolved) > 0:
		case !strings.EqualFold(failure.Serializer, t.Serializer) || slices.Contains(i.Imported.ForPHP, failure.Name):
			i.note("the dead letters of %s go to %s, as PHP reads %s with another serializer or store and would lose them",
				t.Name, cmp.Or(i.FailureTransport, "failed"), failure.Name)
		default:
			t.FailureTransport = failure.Name
		}
	}
}

func (i importer) addRoutes() {
	for _, route := range i.project.Routes {
		switch {
		case slices.ContainsFunc(i.Routes, func(own Route) bool { return own.Pattern == route.Class }):
		case slices.ContainsFunc(route.Transports, i.IsFailureTransport):
			i.Imported.Ignored = append(i.Imported.Ignored, "routing."+route.Class)
		default:
			i.Routes = append(i.Routes, Route{Pattern: route.Class, Transports: route.Transports})
			i.Imported.Routes = append(i.Imported.Routes, route.Class)
		}
	}
}

// InheritedRoute returns a warning if the Symfony project routes a class, by a parent or an
// interface, to a transport beyond those that it goes to here. It reads the class's file, and
// reports whether there is one. A class that the config routes by its own name gets no warning.
func (c *Config) InheritedRoute(class string, goesTo []string) (warning string, isClass bool) {
	if c.Imported == nil {
		return "", false
	}
	ancestors, isClass := c.Imported.Sources.Ancestors(class, readText)
	if slices.ContainsFunc(c.Routes, func(r Route) bool { return r.Pattern == class }) && !slices.Contains(c.Imported.Routes, class) {
		return "", isClass
	}
	missed := func(name string) bool { return !slices.Contains(goesTo, name) }
	for _, route := range c.Routes {
		if slices.Contains(ancestors, route.Pattern) && slices.ContainsFunc(route.Transports, missed) {
			return fmt.Sprintf("%s does not go to %s, as routing by its parent or interface %s works only in PHP; "+
				"give the class a route of its own under routing in the worker's config",
				class, strings.Join(route.Transports, " and "), route.Pattern), isClass
		}
	}
	return "", isClass
}

// isImported reports whether the Symfony project has a transport of this name.
func (c *Config) isImported(name string) bool {
	return c.Imported != nil && slices.Contains(c.Imported.Transports, name)
}

// IsForPHP reports whether the named transport is one of [Import.ForPHP].
func (c *Config) IsForPHP(name string) bool {
	return c.Imported != nil && slices.Contains(c.Imported.ForPHP, name)
}
