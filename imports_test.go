package messenger_test

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/messenger/messenger"

// layers lists the packages from the top down. A package may import those of its
// own layer and below. A name stands for the packages beneath it too, unless they
// are listed themselves.
var layers = [][]string{
	{"cmd", "examples", "tests"},
	{"cli"},
	{"dashboard", "internal/cafe", "internal/doctor"},
	{"app"},
	{"config"},
	{"internal"},
	{"supervisor", "deploy"},
	{"handlers", "tracing", "middleware"},
	{"sqltx"},
	{"messengertest"},
	{"consumer"},
	{"."},
	{"transport/sqlqueue", "transport/memory", "transport/doctrine", "transport/amqp", "transport/redis", "transport/transporttest"},
	{"transport/internal", "internal/symfony"},
	{"transport"},
	{"migrations", "internal/clock", "internal/human", "internal/proc", "internal/suggest", "internal/units", "internal/version", "internal/testenv"},
}

func TestImportsPointDown(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, module) && layerOf(t, imported) < layerOf(t, paths[0]) {
				t.Errorf("%s imports %s, which is above it", paths[0], imported)
			}
		}
	}
}

func TestTheCoreUsesOnlyTheStandardLibrary(t *testing.T) {
	for _, dependency := range goList(t, "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".", "./transport", "./consumer") {
		if !slices.Contains([]string{module, module + "/transport", module + "/consumer"}, dependency) {
			t.Errorf("the core depends on %s", dependency)
		}
	}
}

func TestAProducerLinksNoMailerDashboardOrBrokerClient(t *testing.T) {
	for _, dependency := range goList(t, "-deps", "./app") {
		for _, heavy := range []string{"go-mail", "net/smtp", module + "/dashboard", "prometheus/client_golang", "amqp", "redis", "cobra"} {
			if strings.Contains(dependency, heavy) {
				t.Errorf("app depends on %s", dependency)
			}
		}
	}
}

func layerOf(t *testing.T, importPath string) int {
	t.Helper()
	name := path.Join(".", strings.TrimPrefix(importPath, module))
	for {
		if i := slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, name) }); i >= 0 {
			return i
		}
		if name = path.Dir(name); name == "." {
			t.Fatalf("%s is in no layer; add it to one", importPath)
		}
	}
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	var complaint strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &complaint)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}
