package serializer

import (
	"fmt"
	"strconv"
	"strings"
)

// Limits on PHP data.
const (
	maxDepth  = 512
	maxValues = 1 << 20
)

// A value is PHP data. A class is only a name here: nothing is built or run.
type value struct {
	kind   byte   // PHP's own letter
	text   string // of a scalar, or the name of an enum's case
	class  string
	fields []field
}

// A field is an array's element or an object's property.
type field struct {
	name  string
	value *value
}

// opaque is the kind of an object that wrote itself in a form of its own.
const opaque = 'C'

// field returns the named field, or an empty value.
func (v *value) field(name string) *value {
	for _, f := range v.fields {
		if f.name == name {
			return f.value
		}
	}
	return &value{}
}

func (v *value) integer() int {
	n, _ := strconv.Atoi(v.text)
	return n
}

// A parser reads the output of PHP's serialize. After its first error it reads nothing.
type parser struct {
	text string
	at   int
	err  error

	count int
	// numbered holds what back-references can name. An opaque object hides how
	// many numbers it took, so the numbering ends at the first.
	numbered       []*value
	numberingEnded bool
}

func unserialize(text string) (*value, error) {
	p := parser{text: text}
	v := p.value(0)
	if p.at < len(text) {
		p.fail("the end")
	}
	return v, p.err
}

func (p *parser) value(depth int) *value {
	if p.count++; depth > maxDepth || p.count > maxValues {
		p.fail(fmt.Sprintf("at most %d values, nested at most %d deep", maxValues, maxDepth))
	}
	kind := p.take(1)
	if p.err != nil {
		return &value{}
	}
	v := &value{kind: kind[0]}
	if v.kind == 'r' || v.kind == 'R' {
		return p.reference(v.kind)
	}
	p.number(v)
	if v.kind == 'N' {
		p.expect(";")
		return v
	}
	p.expect(":")
	switch v.kind {
	case 'b', 'i', 'd':
		v.text = p.until(';')
	case 's':
		v.text = p.quoted(";")
	case 'E':
		v.class, v.text, _ = strings.Cut(p.quoted(";"), ":")
	case 'a':
		p.fields(v, depth)
	case 'O':
		v.class = p.quoted(":")
		p.fields(v, depth)
	case opaque:
		v.class, p.numberingEnded = p.quoted(":"), true
		size := p.size(':')
		p.expect("{")
		p.take(size)
		p.expect("}")
	default:
		p.fail("a value")
	}
	return v
}

func (p *parser) number(v *value) {
	if !p.numberingEnded {
		p.numbered = append(p.numbered, v)
	}
}

func (p *parser) reference(kind byte) *value {
	p.expect(":")
	v := &value{kind: opaque, class: "Serializable"}
	if n := p.size(';'); n >= 1 && n <= len(p.numbered) {
		v = p.numbered[n-1]
	} else if !p.numberingEnded {
		p.fail("a reference to an earlier value")
	}
	if kind == 'r' {
		p.number(v)
	}
	return v
}

func (p *parser) fields(v *value, depth int) {
	size := p.size(':')
	p.expect("{")
	for ; size > 0 && p.err == nil; size-- {
		name := p.key()
		if v.kind == 'O' { // private and protected names follow a NUL
			name = name[strings.LastIndexByte(name, 0)+1:]
		}
		v.fields = append(v.fields, field{name, p.value(depth + 1)})
	}
	p.expect("}")
}

func (p *parser) key() string {
	switch p.take(2) {
	case "i:":
		return p.until(';')
	case "s:":
		return p.quoted(";")
	}
	p.fail("a key")
	return ""
}

func (p *parser) quoted(end string) string {
	size := p.size(':')
	p.expect(`"`)
	text := p.take(size)
	p.expect(`"`)
	p.expect(end)
	return text
}

func (p *parser) size(end byte) int {
	n, err := strconv.Atoi(p.until(end))
	if err != nil || n < 0 {
		p.fail("a length")
		return 0
	}
	return n
}

func (p *parser) until(end byte) string {
	n := strings.IndexByte(p.text[p.at:], end)
	if n < 0 {
		p.fail(strconv.QuoteRune(rune(end)))
	}
	text := p.take(n)
	p.take(1)
	return text
}

func (p *parser) expect(text string) {
	if p.take(len(text)) != text {
		p.fail(strconv.Quote(text))
	}
}

func (p *parser) take(n int) string {
	if n > len(p.text)-p.at {
		p.fail("more data")
	}
	if p.err != nil {
		return ""
	}
	p.at += n
	return p.text[p.at-n : p.at]
}

func (p *parser) fail(wanted string) {
	if p.err == nil {
		p.err = fmt.Errorf("expected %s at byte %d", wanted, p.at)
	}
	p.at = len(p.text)
}
