package config

import (
	"regexp"
	"strings"
)

var noBreakSpaceInProgram = regexp.MustCompile(`^\S*\x{A0}`)

// commands reads the commands of one section. What a command means depends on the
// section's shell key, which may come after it, so they wait for finish.
type commands struct {
	shell   bool
	unknown bool // the shell key could not be read
	found   []foundCommand
}

type foundCommand struct {
	value
	dst *[]string
}

func (c *commands) into(dst *[]string) reader {
	return func(v value) { c.found = append(c.found, foundCommand{v, dst}) }
}

func (c *commands) readShell(v value) {
	c.unknown = true
	parsed(&c.shell, func(s string) (bool, error) {
		shell, err := parseBool(s)
		c.unknown = err != nil
		return shell, err
	})(v)
}

func (c *commands) finish(section value) {
	if c.unknown {
		return
	}
	if c.shell && len(c.found) == 0 {
		section.fail("shell: true has no command to run; add one, or remove shell")
	}
	for _, command := range c.found {
		*command.dst = command.argv(c.shell)
	}
}

func (v value) argv(shell bool) []string {
	v.inShell = shell
	var argv []string
	for _, argument := range v.items() {
		s, ok := argument.node.Value, true // an argument such as null or ~ is only text
		if !argument.isNull() {
			s, ok = argument.text()
		}
		if ok && !shell && !v.isList() && strings.ContainsAny(strings.TrimSpace(s), " \t\n") {
			v.fail("a command with arguments is a list, as in [php, bin/console, app:sync]; or add shell: true to run this line with /bin/sh")
		}
		argv = append(argv, s)
	}
	switch {
	case len(argv) == 0 || strings.TrimSpace(argv[0]) == "":
		v.fail("names no program; write a list such as [./brew.sh, --fast]")
	case noBreakSpaceInProgram.MatchString(argv[0]):
		v.fail("%s", noBreakSpaceProblem)
	case shell && len(argv) > 1:
		v.fail("shell: true takes one string; join the list, or remove shell")
	case shell:
		return []string{"/bin/sh", "-c", argv[0]}
	}
	return argv
}
