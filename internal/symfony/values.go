package symfony

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxSteps bounds the look-ups for one value, which may go round in a circle.
const maxSteps = 200

var placeholder = regexp.MustCompile(`%%|%([^%\s]+)%`)

// values resolves %parameters% and %env(NAME)%. Its errors quote no value.
type values struct {
	dir, environment string
	host             Host
	variables        map[string]*variable
	parameters       *node
	steps            int
}

func (v *values) step() bool {
	v.steps++
	return v.steps <= maxSteps
}

func (v *values) resolve(n *node) (string, error) {
	if n.php {
		return "", UnsupportedError(fmt.Sprintf("only PHP knows the constant %.80s", n.text))
	}
	v.steps = 0
	text, err := v.expand(n.text)
	if v.steps > maxSteps {
		return "", errors.New("its parameters or variables refer to each other in a circle")
	}
	return text, err
}

func (v *values) expand(text string) (_ string, err error) {
	text = placeholder.ReplaceAllStringFunc(text, func(written string) (found string) {
		if written == "%%" {
			return "%"
		}
		if err == nil && v.step() {
			found, err = v.parameter(written[1 : len(written)-1])
		}
		return found
	})
	return text, err
}

func (v *values) parameter(name string) (string, error) {
	if inner, ok := strings.CutPrefix(name, "env("); ok {
		return v.env(strings.TrimSuffix(inner, ")"))
	}
	switch {
	case name == "kernel.project_dir":
		return v.dir, nil
	case name == "kernel.environment":
		return v.environment, nil
	case v.parameters.get(name).php:
		return v.resolve(v.parameters.get(name))
	case v.parameters.has(name):
		return v.expand(v.parameters.get(name).text)
	}
	// It is not named: it may be the middle of a password.
	return "", errors.New("it has a %parameter% that no YAML file sets; a percent sign in a password is written %%")
}

type unsetError string

func (e unsetError) Error() string {
	return fmt.Sprintf("%s is not set; set it in the environment, in env_file or in the project's .env.local", string(e))
}

// env reads NAME through its processors, which stand before it and apply from right to left.
func (v *values) env(chain string) (string, error) {
	processor, rest, processed := strings.Cut(chain, ":")
	if !processed {
		if text, ok := v.variable(chain); ok {
			return text, nil
		}
		if fallback := "env(" + chain + ")"; v.parameters.has(fallback) {
			return v.expand(v.parameters.get(fallback).text)
		}
		return "", unsetError(chain)
	}
	var argument string
	if processor == "default" || processor == "key" {
		argument, rest, _ = strings.Cut(rest, ":")
	}
	text, err := v.env(rest)
	if _, unset := errors.AsType[unsetError](err); processor == "default" && (unset || err == nil && text == "") {
		if argument == "" {
			return "", nil
		}
		return v.parameter(argument)
	}
	if err != nil {
		return "", err
	}
	return v.process(processor, argument, text)
}

func (v *values) process(processor, argument, text string) (string, error) {
	switch processor {
	case "string", "int", "float", "json", "default":
		return text, nil
	case "bool", "not":
		return strconv.FormatBool(IsTrue(text) == (processor == "bool")), nil
	case "trim":
		return strings.TrimSpace(text), nil
	case "urlencode":
		return strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), nil
	case "resolve":
		return v.expand(text)
	case "file":
		return v.host.ReadText(v.absolute(text))
	case "base64":
		decoded, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(text))
		return string(decoded), err
	case "key":
		return jsonKey(text, argument)
	}
	return "", fmt.Errorf("the env processor %.40q is not supported; set this value in the worker's config", processor)
}

func jsonKey(text, key string) (value string, err error) {
	var object map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &object) != nil || object[key] == nil {
		return "", fmt.Errorf("a variable is not a JSON object with the key %.40q", key)
	}
	if json.Unmarshal(object[key], &value) != nil {
		value = string(object[key])
	}
	return value, nil
}

func (v *values) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(v.dir, path)
}

// IsTrue reads a boolean as PHP's filter_var does.
func IsTrue(text string) bool {
	return slices.Contains([]string{"1", "true", "on", "yes"}, strings.ToLower(strings.TrimSpace(text)))
}

// A reader resolves several values, and keeps the first error.
type reader struct {
	*values
	err error
}

func (r *reader) text(n *node) string {
	text, err := r.resolve(n)
	r.fail(err)
	return text
}

func (r *reader) number(section *node, key string, fallback float64) float64 {
	text := r.text(section.get(key))
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil || !(n >= 0 && n < 1e12) {
		r.fail(fmt.Errorf("its %s is not a number from 0 up", key))
		return fallback
	}
	return n
}

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }
