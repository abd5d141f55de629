package config

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"

	"github.com/joho/godotenv"
)

var (
	// reference matches ${NAME} and ${NAME:-default}. Other forms are left for the shell.
	reference = regexp.MustCompile(`\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)
	braceless = regexp.MustCompile(`^\$[A-Z_][A-Z0-9_]*$`)
	envName   = regexp.MustCompile(`^[\w.]+$`)
	// perMessage matches what an exec handler is told of its message.
	perMessage = regexp.MustCompile(`^(MESSENGER_(ID|TYPE|TRANSPORT|KEY|HEADERS|ATTEMPT)|TRACEPARENT|TRACESTATE)$`)
)

// expand replaces the references in a scalar. One that is unset stays as written, so that
// the value cannot pass for an absent one and get a default.
func (v value) expand() (s string, ok bool) {
	ok = true
	s = reference.ReplaceAllStringFunc(v.node.Value, func(written string) string {
		parts := reference.FindStringSubmatch(written)
		name := parts[1]
		fallback, hasFallback := strings.CutPrefix(parts[2], ":-")
		found, isSet := v.report.config.lookup(name)
		ofMessage := v.inExec && !isSet && perMessage.MatchString(name)
		switch {
		case strings.Contains(fallback, "${"):
			v.fail("a default cannot hold another ${NAME}; use one variable")
		case ofMessage && v.inShell:
			return written
		case ofMessage: // a default would hide it, and a message's text in an argument could become an option or code
			v.unresolve("${%s} differs for each message, so it needs a shell; write the command as one string with shell: true, or read the variable in the program", name)
		case found == "" && hasFallback:
			return fallback
		case isSet:
			return found
		default:
			v.unresolve("${%s} is not set; set it in the environment or in env_file", name)
		}
		ok = false
		return written
	})
	return s, ok
}

// setting is text for a value that no shell will read. A $NAME there is a slip,
// which would otherwise make a token or a secret that anyone can guess.
func (v value) setting() (s string, ok bool) {
	if s, ok = v.text(); ok && braceless.MatchString(v.node.Value) {
		v.unresolve(`a variable needs braces here; write it as in "${NAME}"`)
		return s, false
	}
	return s, ok
}

// unresolve is fail for only the commands that use this value's section.
func (v value) unresolve(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if v.unresolved == nil {
		v.fail("%s", message)
		return
	}
	*v.unresolved = append(*v.unresolved, Problem{v.report.config.Path, v.line, v.path, message})
}

func (c *Config) lookup(name string) (string, bool) {
	if found, ok := os.LookupEnv(name); ok {
		return found, true
	}
	found, ok := c.Env[name]
	return found, ok
}

// readEnvFile returns the variables of an env file that the real environment does not override.
func readEnvFile(path string) (map[string]string, error) {
	source, err := readText(path)
	if err != nil {
		return nil, err
	}
	// The library would read pa$WORD as "pa". Hidden behind a noncharacter, a $ stays as written.
	const hiddenDollar = "\uFDD0"
	env, err := godotenv.Unmarshal(strings.ReplaceAll(source, "$", hiddenDollar) + "\n")
	malformed := err != nil // its text quotes the file, secrets and all
	for name, found := range env {
		env[name] = strings.ReplaceAll(found, hiddenDollar, "$")
		malformed = malformed || !envName.MatchString(name)
	}
	if malformed {
		return nil, fmt.Errorf("%s has a line that is not NAME=VALUE, or a quote that is not closed; correct it", path)
	}
	maps.DeleteFunc(env, func(name, _ string) bool {
		_, overridden := os.LookupEnv(name)
		return overridden
	})
	return env, nil
}
