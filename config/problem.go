package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxProblems keeps the report on a file that is not a config at all short, and quick to make.
const maxProblems = 20

// Problem is one thing wrong with a config. It reads as one line and holds no secret.
type Problem struct {
	File    string // empty for a Config built in code
	Line    int    // zero if unknown
	Setting string // such as pools.main.consume; empty for the file as a whole
	Message string // the cause and the next step
}

func (p Problem) Error() string {
	place := p.File
	if place == "" {
		place = "config"
	}
	if p.Line > 0 {
		place += ":" + strconv.Itoa(p.Line)
	}
	if p.Setting != "" {
		place += ": " + p.Setting
	}
	return strings.Map(blankControl, place+": "+p.Message)
}

func blankControl(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}

// Unresolved lists the unset ${NAME}s of one section. A section that has any is
// incomplete and has not been validated.
type Unresolved []Problem

// Err is nil if the section may be used.
func (u Unresolved) Err() error { return joinProblems(u) }

// Check reports the unset ${NAME}s of every section, one a line.
func (c *Config) Check() error {
	all := slices.Clone(c.DatabaseUnresolved)
	for _, t := range c.Transports {
		if !c.IsForPHP(t.Name) {
			all = append(all, t.Unresolved...)
		}
	}
	for _, h := range c.Handlers {
		all = append(all, h.Unresolved...)
	}
	for _, p := range c.Pools {
		all = append(all, p.Unresolved...)
	}
	for _, s := range c.Schedules {
		all = append(all, s.Unresolved...)
	}
	for _, a := range c.Alerts {
		all = append(all, a.Unresolved...)
	}
	if c.HTTP != nil {
		all = append(all, c.HTTP.Unresolved...)
	}
	return joinProblems(all)
}

func joinProblems(problems []Problem) error {
	var errs []error
	byLine := func(a, b Problem) int { return a.Line - b.Line }
	for _, p := range slices.Compact(slices.SortedStableFunc(slices.Values(problems), byLine)) {
		errs = append(errs, p)
	}
	return errors.Join(errs...)
}

// report collects the problems of one config.
type report struct {
	config   *Config
	problems []Problem
}

func (r *report) full() bool { return len(r.problems) >= maxProblems }

func (r *report) add(line int, setting, format string, args ...any) {
	if !r.full() {
		r.problems = append(r.problems, Problem{r.config.Path, line, setting, fmt.Sprintf(format, args...)})
	}
}

// fail blames the line of a setting or, if the file lacks it, that of the section around it.
func (r *report) fail(setting, format string, args ...any) {
	around := setting
	for around != "" && r.config.lines[around] == 0 {
		around = around[:max(0, strings.LastIndexAny(around, ".["))]
	}
	r.add(r.config.lines[around], setting, format, args...)
}

// child is the path of a key within a section.
func child(section, key string) string {
	if section == "" {
		return shown(key)
	}
	return section + "." + shown(key)
}

// item is the path of a list's element.
func item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

// shown makes a name fit to print. A slip can put a DSN or a NAME=VALUE where a name
// belongs, so what may be a password is left out.
func shown(name string) string {
	const longest = 80
	if i := strings.IndexAny(name, ":="); i >= 0 && i < len(name)-1 {
		name = name[:i+1] + "..."
	}
	if len(name) > longest {
		name = strings.ToValidUTF8(name[:longest], "") + "..."
	}
	return name
}
