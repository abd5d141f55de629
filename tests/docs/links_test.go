package docs_test

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link         = regexp.MustCompile(`\]\(([^)#\s]*)#?([^)\s]*)\)`)
	codeSpan     = regexp.MustCompile("`[^`]*`")
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	for _, p := range allPages(t) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
			file, anchor, target := match[1], match[2], p.name
			if strings.Contains(file, "://") {
				continue
			}
			if file != "" {
				target = path.Join(path.Dir(p.name), file)
			}
			if _, err := os.Stat(path.Join(root, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.name, target)
			} else if anchor != "" && !slices.Contains(anchorsOf(readPage(t, target)), anchor) {
				t.Errorf("%s links to #%s, which is no heading of %s", p.name, anchor, target)
			}
		}
	}
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(p page) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	t.Parallel()
	pages := allPages(t)
	for _, p := range pages[1:] {
		if !strings.Contains(pages[0].prose, "]("+p.name+")") {
			t.Errorf("the README has no link to %s", p.name)
		}
	}
}
