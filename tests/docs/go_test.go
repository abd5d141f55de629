package docs_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/messenger/messenger/tests/internal/rig"
)

// givens imports and declares what the blocks take for granted, one name to a declaration.
const givens = "tests/docs/testdata/givens.go"

// The blocks are type-checked against the compiled packages, which spares linking each.
func TestEveryGoBlockCompiles(t *testing.T) {
	t.Parallel()
	files, given := token.NewFileSet(), readFile(t, givens)
	imports := regexp.MustCompile(`(?s)import \(.*?\)`).FindString(given)
	config := types.Config{
		Importer: compiledPackages(t, files),
		Error: func(err error) {
			if !strings.Contains(err.Error(), "not used") { // as is much that an excerpt names
				t.Errorf("%v (see %s)", err, givens)
			}
		},
	}
	for _, b := range blocksIn(t, "go", allPages(t)...) {
		own, err := parser.ParseFile(files, b.page, asFile(b, imports), 0)
		if err != nil {
			t.Error(err)
			continue
		}
		rest, err := parser.ParseFile(files, givens, given, 0)
		check(t, err)
		rest.Decls = slices.DeleteFunc(rest.Decls, func(d ast.Decl) bool {
			return nameOf(d) != "" && slices.ContainsFunc(own.Decls, func(o ast.Decl) bool { return nameOf(o) == nameOf(d) })
		})
		_, _ = config.Check("main", files, []*ast.File{own, rest}, nil) // config.Error has had them all
	}
}

func compiledPackages(t *testing.T, files *token.FileSet) types.Importer {
	t.Helper()
	imports := strings.Fields(rig.Command(t, root, nil, "go", "list", "-f", `{{join .Imports " "}}`, givens))
	list := append([]string{"list", "-export", "-f", "{{.ImportPath}}={{.Export}}"}, imports...)
	compiled := map[string]string{}
	for line := range strings.Lines(rig.Command(t, root, nil, "go", list...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		compiled[path] = file
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
}

var startOfDeclaration = regexp.MustCompile(`^(import|type|func) `)

// asFile keeps a block's declarations at the top level, and puts its statements in a function.
func asFile(b block, imports string) string {
	if strings.HasPrefix(b.text, "package ") {
		return fmt.Sprintf("//line /%s:%d\n%s", b.page, b.line, b.text)
	}
	var declarations, statements string
	declaring := false
	for i, line := range strings.Split(b.text, "\n") {
		placed := fmt.Sprintf("//line /%s:%d\n%s\n", b.page, b.line+i, line)
		if path, ok := strings.CutPrefix(line, "import "); ok && strings.Contains(imports, path) {
			continue
		}
		if declaring = declaring || startOfDeclaration.MatchString(line); !declaring {
			statements += placed
			continue
		}
		declarations += placed
		declaring = line == "" || line[0] == '\t' || strings.HasSuffix(line, "{")
	}
	return "package main\n" + imports + "\n" + declarations + "func _() error {\n" + statements + "return nil\n}\n"
}

func nameOf(d ast.Decl) string {
	if function, ok := d.(*ast.FuncDecl); ok {
		if function.Recv != nil {
			return types.ExprString(function.Recv.List[0].Type) + "." + function.Name.Name
		}
		return function.Name.Name
	}
	if spec, ok := d.(*ast.GenDecl).Specs[0].(*ast.TypeSpec); ok {
		return spec.Name.Name
	}
	return ""
}
