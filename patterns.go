package messenger

import (
	"cmp"
	"slices"
	"strings"

	"github.com/messenger/messenger/transport"
)

// patterns maps message types to values. An exact type wins, then the most
// specific pattern, then the one added first.
type patterns[V any] struct {
	exact map[string]*V
	wild  []*pattern[V] // most specific first
}

type pattern[V any] struct {
	text      string
	separator string
	words     []string
	value     V
}

// at returns the place of a type or pattern, which it makes if need be.
func (p *patterns[V]) at(text string) *V {
	separator, words := wordsOf(text)
	if count(words, "*")+count(words, "#") == 0 {
		if p.exact == nil {
			p.exact = map[string]*V{}
		}
		if p.exact[text] == nil {
			p.exact[text] = new(V)
		}
		return p.exact[text]
	}
	for _, known := range p.wild {
		if known.text == text {
			return &known.value
		}
	}
	added := &pattern[V]{text: text, separator: separator, words: words}
	p.wild = append(p.wild, added)
	slices.SortStableFunc(p.wild, func(a, b *pattern[V]) int { return bySpecificity(a.words, b.words) })
	return &added.value
}

// wordsOf also knows Symfony's App\Message\*, which matches all that is in that namespace.
func wordsOf(pattern string) (separator string, words []string) {
	if namespace, ok := strings.CutSuffix(pattern, `\*`); ok {
		return `\`, append(strings.Split(namespace, `\`), "*", "#")
	}
	if pattern == "*" {
		pattern = "#"
	}
	return ".", strings.Split(pattern, ".")
}

// match returns the value for a message type, or the zero value.
func (p *patterns[V]) match(messageType string) (value V) {
	if exact := p.exact[messageType]; exact != nil {
		return *exact
	}
	var separator string
	var words []string
	for _, candidate := range p.wild {
		if candidate.separator != separator {
			separator, words = candidate.separator, strings.Split(messageType, candidate.separator)
		}
		if transport.MatchesTopic(candidate.words, words) {
			return candidate.value
		}
	}
	return value
}

// bySpecificity puts more literal words first, then fewer #, then more *.
func bySpecificity(a, b []string) int {
	literals := func(words []string) int { return len(words) - count(words, "*") - count(words, "#") }
	return cmp.Or(literals(b)-literals(a), count(a, "#")-count(b, "#"), count(b, "*")-count(a, "*"))
}

func count(words []string, word string) (n int) {
	for _, w := range words {
		if w == word {
			n++
		}
	}
	return n
}
