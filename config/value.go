package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/messenger/messenger/internal/suggest"
)

// value is a YAML node, with what is needed to read it and to report on it.
type value struct {
	report     *report
	node       *yaml.Node // never an alias
	path       string
	line       int
	unresolved *Unresolved // where an unset ${NAME} goes; nil if every command needs this value
	inExec     bool        // it is part of an exec handler's command
	inShell    bool        // it is a command line that a shell will read
}

// reader stores a value in the place that it was made for.
type reader func(value)

// keys are all that one section may hold.
type keys map[string]reader

func (v value) fail(format string, args ...any) { v.report.add(v.line, v.path, format, args...) }

func (v value) isNull() bool { return v.node.Kind == yaml.ScalarNode && v.node.ShortTag() == "!!null" }
func (v value) isList() bool { return v.node.Kind == yaml.SequenceNode }
func (v value) isMap() bool  { return v.node.Kind == yaml.MappingNode }

// in makes unset names in v, and in all below it, the problem of one section.
func (v value) in(section *Unresolved) value {
	v.unresolved = section
	return v
}

func (v value) descend(node *yaml.Node, path string, line int) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	v.node, v.path, v.line = node, path, line
	v.report.config.lines[path] = line
	return v
}

// read reads a section, and refuses a key that it does not have.
func (v value) read(known keys) {
	for _, e := range v.entries() {
		if read, ok := known[e.key]; ok {
			read(e.value)
		} else if v.path != "" || !strings.HasPrefix(e.key, "x-") { // x- keys are a home for anchors
			v.report.add(e.line, v.path, "unknown key %q; %s", shown(e.key), keyHint(e.key, known))
		}
	}
}

func keyHint(key string, known keys) string {
	if name, _, glued := strings.Cut(key, ":"); glued && known[name] != nil {
		return "put a space after the colon"
	}
	return suggest.Hint(key, slices.Sorted(maps.Keys(known)))
}

type entry struct {
	key string
	value
}

// entries lists a mapping in file order, followed by what its merge keys add.
// The library's own decoding would lose both the order and the keys' lines.
func (v value) entries() []entry {
	if !v.isMap() {
		if !v.isNull() {
			v.fail("expected keys with values; write each as `key: value`, with a space after the colon")
		}
		return nil
	}
	var own, merged []entry
	seen := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := v.descend(pair[0], v.path, v.line).node
		switch {
		case key.Kind != yaml.ScalarNode:
			v.report.add(pair[0].Line, v.path, "a key must be plain text; put it in quotes")
		case key.ShortTag() == "!!merge":
			for _, source := range v.descend(pair[1], v.path, v.line).items() {
				merged = append(merged, v.descend(source.node, v.path, v.line).entries()...)
			}
		case seen[key.Value] > 0:
			v.report.add(key.Line, v.path, "%q is already set on line %d; keep one of the two", shown(key.Value), seen[key.Value])
		default:
			seen[key.Value] = key.Line
			own = append(own, entry{key.Value, value{node: pair[1], line: key.Line}})
		}
	}
	for _, e := range merged {
		if seen[e.key] == 0 {
			seen[e.key] = e.line
			own = append(own, e)
		}
	}
	for i, e := range own {
		own[i].value = v.descend(e.node, child(v.path, e.key), e.line)
	}
	return own
}

// items lists a list. Anything else counts as a list of one.
func (v value) items() []value {
	if v.isNull() {
		return nil
	}
	if !v.isList() {
		return []value{v}
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.descend(node, item(v.path, i), node.Line)
	}
	return items
}

// text is a single value, expanded. It is not ok if a problem was recorded.
func (v value) text() (s string, ok bool) {
	switch {
	case v.node.Kind != yaml.ScalarNode:
		v.fail("expected a single value, not a list or keys; put text that has brackets or a colon in quotes")
		return "", false
	case v.isNull():
		v.fail("has no value; give it one (in quotes if it starts with #), or remove it")
		return "", false
	}
	return v.expand()
}

// text reads a string that is not empty.
func text(dst *string) reader {
	return func(v value) {
		var ok bool
		if *dst, ok = v.setting(); ok && strings.TrimSpace(*dst) == "" {
			v.fail("is empty; give it a value, or remove it")
		}
	}
}

// texts reads one string or a list of them.
func texts[T ~string](dst *[]T) reader {
	return func(v value) {
		for _, element := range v.items() {
			var s string
			text(&s)(element)
			*dst = append(*dst, T(s))
		}
	}
}

// textMap reads names with strings, which may be empty.
func textMap(dst *map[string]string) reader {
	return func(v value) {
		*dst = map[string]string{}
		for _, e := range v.entries() {
			(*dst)[e.key], _ = e.text()
		}
	}
}

type parser[T any] func(string) (T, error)

// parsed reads a single value with parse.
func parsed[T any](dst *T, parse parser[T]) reader {
	return func(v value) {
		s, ok := v.setting()
		if !ok {
			return
		}
		var err error
		if *dst, err = parse(s); err != nil {
			v.fail("%v", err)
		}
	}
}

// inheritable is parsed for a field where nil and zero differ.
func inheritable[T any](dst **T, parse parser[T]) reader {
	return func(v value) {
		*dst = new(T)
		parsed(*dst, parse)(v)
	}
}

// nonZero is for a field whose zero would silently become the default.
func nonZero[T int | time.Duration](parse parser[T]) parser[T] {
	return func(s string) (T, error) {
		n, err := parse(s)
		if err == nil && n == 0 {
			err = errors.New("cannot be zero; raise it, or remove it for the default")
		}
		return n, err
	}
}

// orWord lets a word stand for one special value.
func orWord[T any](word string, meaning T, parse parser[T]) parser[T] {
	return func(s string) (T, error) {
		if strings.EqualFold(strings.TrimSpace(s), word) {
			return meaning, nil
		}
		n, err := parse(s)
		if err != nil {
			err = fmt.Errorf("%w, or write %s", err, word)
		}
		return n, err
	}
}
