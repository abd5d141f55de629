package symfony

import (
	"cmp"
	"errors"
	"strconv"

	"go.yaml.in/yaml/v4"
)

// maxNodes stops aliases from expanding without end.
const maxNodes = 100_000

// A node is a scalar, or a map in its file's order. A list is a map with the
// keys 0, 1 and so on, as in PHP.
type node struct {
	text   string
	php    bool // it has a tag such as !php/const
	list   bool
	keys   []string
	values map[string]*node
}

func mapOf(key string, value *node) *node {
	n := new(node)
	n.set(key, value)
	return n
}

// get returns an empty node for a key that is missing.
func (n *node) get(key string) *node { return cmp.Or(n.values[key], new(node)) }

func (n *node) has(key string) bool { return n.values[key] != nil }

func (n *node) or(fallback string) string { return cmp.Or(n.text, fallback) }

func (n *node) set(key string, value *node) {
	if n.values == nil {
		n.values = map[string]*node{}
	}
	if !n.has(key) {
		n.keys = append(n.keys, key)
	}
	n.values[key] = value
}

// merge lays over on base, key by key. A scalar or a list replaces what was there.
func merge(base, over *node) *node {
	switch {
	case over.text != "" || over.list:
		return over
	case len(over.keys) == 0:
		return base
	case base.text != "" || base.list:
		return over
	}
	for _, key := range over.keys {
		base.set(key, merge(base.get(key), over.get(key)))
	}
	return base
}

func parseYAML(source string) (*node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(source), &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return new(node), nil
	}
	room := maxNodes
	root := convert(document.Content[0], &room)
	if room < 0 {
		return nil, errors.New("it has too many values once its aliases are expanded")
	}
	return root, nil
}

func convert(from *yaml.Node, room *int) *node {
	n := new(node)
	if *room--; *room < 0 {
		return n
	}
	switch from.Kind {
	case yaml.AliasNode:
		return convert(from.Alias, room)
	case yaml.SequenceNode:
		n.list = true
		for i, item := range from.Content {
			n.set(strconv.Itoa(i), convert(item, room))
		}
	case yaml.MappingNode:
		for i := 0; i+1 < len(from.Content); i += 2 {
			n.add(from.Content[i].Value, convert(from.Content[i+1], room))
		}
	default:
		if tag := from.ShortTag(); tag != "!!null" {
			n.text, n.php = from.Value, tag == "!php/const" || tag == "!php/enum"
		}
	}
	return n
}

// add is set, but for the key <<, which brings in the keys of other maps.
func (n *node) add(key string, value *node) {
	if key != "<<" {
		n.set(key, value)
		return
	}
	for _, inner := range value.keys {
		if value.list {
			n.add(key, value.get(inner))
		} else if !n.has(inner) {
			n.set(inner, value.get(inner))
		}
	}
}
