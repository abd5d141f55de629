// Package symfony reads a Symfony project's Messenger settings into plain
// structs, from its YAML and .env files. It runs no PHP.
package symfony

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// A Project is what a Symfony project says about Messenger.
type Project struct {
	Environment string   // APP_ENV
	Files       []string // that were read, from the project's folder
	Transports  []Transport
	Routes      []Route
	Sources     Sources
	// Ignored has a line for each setting that means nothing outside PHP.
	Ignored []string

	values      *values
	connections *node
}

// A Transport has Messenger's own defaults filled in.
type Transport struct {
	Name string
	DSN  string
	// Options are named as in a DSN's query, such as exchange[name]. Those of a
	// doctrine:// DSN have moved here.
	Options          map[string]string
	Serializer       string // "json" or "php"
	FailureTransport string // its own or the global one; empty for none
	Retry            Retry

	// Err is why the settings are incomplete. It is an [UnsupportedError] if only PHP can use them.
	Err error
}

// An UnsupportedError says why a transport is for PHP alone.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

// Retry is a retry_strategy.
type Retry struct {
	MaxRetries         int
	Delay, MaxDelay    time.Duration
	Multiplier, Jitter float64
}

// A Route sends a class, or a wildcard such as App\Message\*, to transports.
type Route struct {
	Class      string
	Transports []string
}

// A Host gives access to files and variables, on the terms of the config's own.
type Host struct {
	ReadText func(path string) (string, error)
	// ReadEnv leaves each $ as it is written.
	ReadEnv   func(path string) (map[string]string, error)
	LookupEnv func(name string) (string, bool)
}

// Read reads the project in dir, for the environment that APP_ENV names.
func Read(dir string, host Host) (*Project, error) {
	if !exists(filepath.Join(dir, "config", "packages")) {
		return nil, fmt.Errorf("%s has no config/packages; name the folder that holds the project's composer.json", dir)
	}
	p := &Project{values: &values{dir: dir, host: host}}
	if err := p.readDotenv(); err != nil {
		return nil, err
	}
	root, err := p.readYAML()
	if err != nil {
		return nil, err
	}
	p.values.parameters, p.connections = root.get("parameters"), root.get("doctrine").get("dbal").get("connections")
	messenger := root.get("framework").get("messenger")
	if len(messenger.get("transports").keys) == 0 {
		return nil, errors.New("no YAML file in config/packages has framework.messenger.transports; for a config in PHP or XML, list the transports here instead")
	}
	p.readMessenger(messenger)
	p.readSources()
	return p, nil
}

// relevant spares us the files of other bundles, and whatever YAML they use.
var relevant = regexp.MustCompile(`(?m)^\s*(messenger|dbal|parameters)\s*:|[{,]\s*(messenger|dbal)\s*:`)

// readYAML merges the files in the order of Symfony's kernel.
func (p *Project) readYAML() (*node, error) {
	root := new(node)
	for _, name := range p.yamlFiles() {
		source, err := p.values.host.ReadText(filepath.Join(p.values.dir, name))
		if err != nil {
			return nil, err
		}
		if !relevant.MatchString(source) {
			continue
		}
		document, err := parseYAML(source)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		p.Files = append(p.Files, name)
		root = merge(merge(root, normalize(document)), normalize(document.get("when@"+p.Environment)))
	}
	return root, nil
}

func (p *Project) yamlFiles() (names []string) {
	for _, folder := range []string{"config/packages", "config/packages/" + p.Environment} {
		entries, _ := os.ReadDir(filepath.Join(p.values.dir, folder)) // the second is optional
		for _, entry := range entries {
			if slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(entry.Name())) {
				names = append(names, filepath.Join(folder, entry.Name()))
			}
		}
	}
	for _, name := range []string{"config/services.yaml", "config/services_" + p.Environment + ".yaml"} {
		if exists(filepath.Join(p.values.dir, name)) {
			names = append(names, name)
		}
	}
	return names
}

// normalize spells out the short forms, so that a later file can mix them with the long.
func normalize(document *node) *node {
	transports := document.get("framework").get("messenger").get("transports")
	for _, name := range transports.keys {
		if t := transports.get(name); t.text != "" {
			transports.set(name, mapOf("dsn", t))
		}
	}
	if dbal := document.get("doctrine").get("dbal"); len(dbal.keys) > 0 && len(dbal.get("connections").keys) == 0 {
		name := dbal.get("default_connection").or("default")
		document.get("doctrine").set("dbal", mapOf("connections", mapOf(name, dbal)))
	}
	return document
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, os.ErrNotExist)
}
