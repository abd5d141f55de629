package symfony

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	className       = regexp.MustCompile(`^\w+(\\\w+)+$`)
	phpComment      = regexp.MustCompile(`(?s:/\*.*?\*/)|//.*`)
	useStatement    = regexp.MustCompile(`\buse\s+\\?([\w\\]+)(?:\s+as\s+(\w+))?\s*;`)
	typeDeclaration = regexp.MustCompile(`\b(?:class|interface)\s+(\w+)\s+((?:extends|implements)\s[\w\\,\s]+)\{`)
)

// Sources are the folders of a project's own classes, by the start of their names.
type Sources map[string][]string

// readSources finds none in a composer.json that is missing or broken, which PHP will report.
func (p *Project) readSources() {
	var composer struct {
		Autoload struct {
			PSR4 map[string]json.RawMessage `json:"psr-4"`
		}
	}
	text, _ := p.values.host.ReadText(p.values.absolute("composer.json"))
	_ = json.Unmarshal([]byte(text), &composer)
	p.Sources = Sources{}
	for prefix, written := range composer.Autoload.PSR4 {
		folders := make([]string, 1)
		if json.Unmarshal(written, &folders[0]) != nil {
			_ = json.Unmarshal(written, &folders)
		}
		for _, folder := range folders {
			p.Sources[prefix] = append(p.Sources[prefix], p.values.absolute(folder))
		}
	}
}

// Ancestors returns a class's parents and interfaces, as far as the project's own files
// declare them, and whether it has such a file. It goes by the text, so it serves for advice only.
func (s Sources) Ancestors(class string, readText func(path string) (string, error)) (ancestors []string, found bool) {
	family := []string{class}
	for i := 0; i < len(family); i++ {
		for _, path := range s.filesOf(family[i]) {
			if source, err := readText(path); err == nil {
				found = true
				known := func(name string) bool { return slices.Contains(family, name) }
				family = append(family, slices.DeleteFunc(parentsIn(source, family[i]), known)...)
			}
		}
	}
	return family[1:], found
}

func (s Sources) filesOf(class string) (paths []string) {
	for prefix, folders := range s {
		if rest, ok := strings.CutPrefix(class, prefix); ok && className.MatchString(class) {
			for _, folder := range folders {
				paths = append(paths, filepath.Join(folder, strings.ReplaceAll(rest, `\`, "/")+".php"))
			}
		}
	}
	return paths
}

// parentsIn returns the full names of what a class extends and implements.
func parentsIn(source, class string) (parents []string) {
	source = phpComment.ReplaceAllString(source, " ")
	namespace, short := splitName(class)
	for _, declared := range typeDeclaration.FindAllStringSubmatch(source, -1) {
		for _, name := range strings.Fields(strings.ReplaceAll(declared[2], ",", " ")) {
			if declared[1] == short && name != "extends" && name != "implements" {
				parents = append(parents, fullName(name, namespace, source))
			}
		}
	}
	return parents
}

func fullName(name, namespace, source string) string {
	first, _, _ := strings.Cut(name, `\`)
	if first == "" {
		return name[1:]
	}
	for _, use := range useStatement.FindAllStringSubmatch(source, -1) {
		if _, short := splitName(use[1]); use[2] == first || use[2] == "" && short == first {
			return use[1] + name[len(first):]
		}
	}
	return namespace + name
}

// splitName leaves the last backslash with the namespace.
func splitName(class string) (namespace, short string) {
	i := strings.LastIndexByte(class, '\\') + 1
	return class[:i], class[i:]
}
