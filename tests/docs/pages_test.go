// Package docs_test holds the README and the manual to the code.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/messenger/messenger/tests/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const root = "../.."

// A page is a Markdown file, taken apart into its fenced blocks and the rest.
type page struct {
	name   string // from the root
	prose  string
	blocks []block
}

type block struct {
	page     string
	line     int // of its first line of code
	language string
	text     string
}

func allPages(t *testing.T) []page {
	t.Helper()
	pages := []page{readPage(t, "README.md"), readPage(t, "CHANGELOG.md")}
	paths, err := filepath.Glob(root + "/docs/*.md")
	check(t, err)
	for _, path := range paths {
		pages = append(pages, readPage(t, "docs/"+filepath.Base(path)))
	}
	return pages
}

var fence = regexp.MustCompile("^( *)```(\\w*)\n?$")

func readPage(t *testing.T, name string) page {
	t.Helper()
	var (
		p      = page{name: name}
		open   *block
		indent string
	)
	for i, line := range strings.SplitAfter(readFile(t, name), "\n") {
		switch match := fence.FindStringSubmatch(line); {
		case match != nil && open == nil:
			open, indent = &block{page: name, line: i + 2, language: match[2]}, match[1]
		case match != nil:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += strings.TrimPrefix(line, indent)
		default:
			p.prose += line
		}
	}
	return p
}

// blocksIn fails if there are none, so that no test passes for having found nothing.
func blocksIn(t *testing.T, language string, pages ...page) (blocks []block) {
	t.Helper()
	for _, p := range pages {
		for _, b := range p.blocks {
			if b.language == language {
				blocks = append(blocks, b)
			}
		}
	}
	if len(blocks) == 0 {
		t.Fatalf("there is no %s block", language)
	}
	return blocks
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, name))
	check(t, err)
	return string(text)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
