package config

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

// Starter is the config.yaml that `worker init` writes.
//
//go:embed starter.yaml
var Starter string

// Find names the config file: flag if it is not empty, else $WORKER_CONFIG, else the
// first of ./config.yaml and /etc/worker/config.yaml that exists.
func Find(flag string) (string, error) {
	return find(cmp.Or(flag, os.Getenv("WORKER_CONFIG")), "config.yaml", "/etc/worker/config.yaml")
}

func find(named, local, system string) (string, error) {
	if named != "" {
		if isMissing(named) {
			return "", fmt.Errorf("there is no config file %s; correct --config or $WORKER_CONFIG, or write one with `worker init`", named)
		}
		return named, nil
	}
	candidates := []string{local, system}
	if _, err := os.Stat(local); errors.Is(err, fs.ErrPermission) {
		candidates = []string{system, local} // sudo -u leaves a user in a folder that is closed to them
	}
	for _, path := range candidates {
		if !isMissing(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no %s here and no %s; write one with `worker init`, or name one with --config", local, system)
}

// isMissing is false for a file that we may not look at, so that Load can say so.
func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// Load reads a config file and its env_file, and prepares the result.
// Its error has one line for each [Problem].
func Load(path string) (*Config, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("find the config's folder: %w", err)
	}
	source, err := readText(path)
	if err != nil {
		return nil, err
	}
	c := &Config{Path: path, Dir: filepath.Dir(path), lines: map[string]int{}}
	if err := c.decode(source); err != nil {
		return nil, err
	}
	if err := c.importSymfony(); err != nil {
		return nil, err
	}
	if err := c.Prepare(); err != nil {
		return nil, err
	}
	return c, nil
}

// readText reads a small file as UTF-8, or as what its byte-order mark says.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	raw, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return "", unreadable(path, err)
	}
	if len(raw) > maxFileSize {
		return "", fmt.Errorf("%s is larger than the limit of 1 MiB; check that it is the right file", path)
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), raw)
	if err != nil || bytes.IndexByte(decoded, 0) >= 0 {
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	return string(decoded), nil
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w; check the path and its permissions", path, err)
}

func (c *Config) decode(source string) error {
	r := &report{config: c}
	node := parseDocument(r, source)
	if node == nil {
		return joinProblems(r.problems)
	}
	root := value{report: r, node: node, line: node.Line}
	if c.loadEnvFile(root); len(r.problems) > 0 {
		return joinProblems(r.problems)
	}
	root.read(c.keys())
	findCommentedRoutes(r, node, source)
	return joinProblems(r.problems)
}

func (c *Config) loadEnvFile(root value) {
	for _, e := range root.entries() {
		if e.key == "env_file" {
			parsed(&c.Env, func(path string) (map[string]string, error) {
				return readEnvFile(c.absolute(path))
			})(e.value)
		}
	}
}

// Snapshot is a prepared Config as bytes for [FromSnapshot]. It holds secrets,
// so hand it over on a pipe, not in a file or an argument.
func (c *Config) Snapshot() ([]byte, error) {
	var snapshot bytes.Buffer
	encoder := json.NewEncoder(&snapshot)
	encoder.SetEscapeHTML(false) // a schedule's body stays the same, byte for byte
	if err := encoder.Encode(c); err != nil {
		return nil, fmt.Errorf("take a snapshot of the config: %w", err)
	}
	return snapshot.Bytes(), nil
}

// FromSnapshot is the Config that [Config.Snapshot] was called on. It reads neither files nor
// the environment. A newer binary gets the defaults for settings that the snapshot lacks.
func FromSnapshot(snapshot []byte) (*Config, error) {
	c := new(Config)
	if err := json.Unmarshal(snapshot, c); err != nil {
		return nil, fmt.Errorf("read the supervisor's config: %w; restart the supervisor", err)
	}
	if err := c.Prepare(); err != nil {
		return nil, err
	}
	return c, nil
}
