package config

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Limits on a document once its aliases are expanded.
const (
	maxDepth        = 100
	maxExpandedSize = 4 << 20
	nodeSize        = 16 // what a node counts for, besides its text
)

// Text copied from a web page brings no-break spaces, which look right and which YAML takes for letters.
const noBreakSpaceProblem = "has a no-break space (U+00A0); retype it as a plain space"

var noBreakSpaceAsSyntax = regexp.MustCompile(`(?m)^[ -]*([\w."*]+:)?\x{A0}`)

// parseDocument returns the file's one YAML document, or reports why it cannot and returns nil.
func parseDocument(r *report, source string) *yaml.Node {
	if at := noBreakSpaceAsSyntax.FindStringIndex(source); at != nil {
		r.add(len(splitLines(source[:at[1]])), "", "%s", noBreakSpaceProblem)
		return nil
	}
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(source))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			reportSyntax(r, err, source)
			return nil
		}
		if len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null" {
			continue
		}
		if root != nil {
			r.add(document.Line, "", "a second YAML document starts here; remove the --- line")
			return nil
		}
		root = document.Content[0]
	}
	if root == nil {
		r.add(0, "", "the file has no settings; remove it and run `worker init` for a start")
		return nil
	}
	if budget := maxExpandedSize; !inspect(r, root, 0, &budget) {
		return nil
	}
	return root
}

// quotedName is how the library cites an alias or a tag, which may be an unquoted password.
var quotedName = regexp.MustCompile(` '[^']{2,}'`)

func reportSyntax(r *report, err error, source string) {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		r.add(0, "", "not valid YAML; check the indentation, quotes and brackets")
		return
	}
	line, hint := syntax.Mark.Line, "check the indentation, quotes and brackets"
	// What was never closed is noticed late, and is best looked for where it began.
	if began := syntax.ContextMark.Line; began > 0 && !strings.Contains(syntax.ContextMsg, "block") && !strings.Contains(syntax.ContextMsg, "plain") {
		line = began
	}
	if lines := splitLines(source); line >= 1 && line <= len(lines) {
		switch written := lines[line-1]; {
		case strings.HasPrefix(strings.TrimLeft(written, " "), "\t"):
			hint = "indent with spaces, not tabs"
		case strings.HasPrefix(written, "```"):
			hint = "remove the Markdown fence"
		case unquotedSpecial.MatchString(written):
			hint = `put text that starts with *, @ or % in quotes, as in "*"`
		case strings.Contains(written, "${"):
			hint = `inside { } or [ ], put a variable in quotes, as in "${NAME}"`
		}
	}
	r.add(line, "", "not valid YAML (%s); %s", quotedName.ReplaceAllString(syntax.Message, ""), hint)
}

var unquotedSpecial = regexp.MustCompile(`(^|[:\[{,])\s*[*@%]`)

func splitLines(source string) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
}

// inspect refuses what would make reading unbounded or change text: too much expansion, tags and curly quotes.
func inspect(r *report, node *yaml.Node, depth int, budget *int) bool {
	*budget -= nodeSize + len(node.Value)
	switch {
	case depth > maxDepth:
		r.add(node.Line, "", "nested more than %d deep, or an alias refers to itself; flatten it", maxDepth)
		return false
	case *budget < 0:
		r.add(node.Line, "", "the file expands past the limit of 4 MiB; use fewer aliases or values")
		return false
	case node.Kind == yaml.AliasNode:
		return inspect(r, node.Alias, depth+1, budget)
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, node.ShortTag()):
		r.add(node.Line, "", "YAML reads text that starts with ! as a tag; put it in quotes")
		return false
	case node.Style == 0 && inCurlyQuotes.MatchString(node.Value):
		r.add(node.Line, "", `YAML takes curly quotes for part of the text; retype them as ", or put " around them if they are meant`)
		return false
	}
	for _, inner := range node.Content {
		if !inspect(r, inner, depth+1, budget) {
			return false
		}
	}
	return true
}

var inCurlyQuotes = regexp.MustCompile(`^[“„‘].*[”“’]$`)

var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!merge"}

// commentedRoute matches a route whose pattern starts with the word #. A route that was
// commented out on purpose has a space or a letter after its #.
var commentedRoute = regexp.MustCompile(`(?:^|^[^#]*[{,])\s*(#(?:\.[^\s.:]+)*)\s*:(?:\s|$)`)

// findCommentedRoutes looks from the routing key to the next top-level key.
func findCommentedRoutes(r *report, root *yaml.Node, source string) {
	first := r.config.lines["routing"]
	if first == 0 {
		return
	}
	lines := splitLines(source)
	last := len(lines)
	for pair := range slices.Chunk(root.Content, 2) {
		if pair[0].Line > first {
			last = min(last, pair[0].Line-1)
		}
	}
	for line := first; line <= last; line++ {
		if match := commentedRoute.FindStringSubmatch(lines[line-1]); match != nil {
			r.add(line, "routing", "YAML reads this route as a comment; write %q in quotes, or put a space after the # to leave it out", shown(match[1]))
		}
	}
}
