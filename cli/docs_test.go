package cli

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func readManual(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheManualListsExactlyTheCommandsAndTheirFlags(t *testing.T) {
	manual := readManual(t, "../docs/commands.md")
	listed, built := listedFlags(manual), map[string][]string{}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		switch {
		case cmd.Hidden:
		case strings.HasPrefix(cmd.Name(), "messenger:"):
			if !strings.Contains(manual, "`"+cmd.Name()+"`") {
				t.Errorf("the manual lacks %s", cmd.Name())
			}
		case cmd.Name() == "completion": // cobra's, with a command for each shell
			built[cmd.CommandPath()] = nil
		default:
			if !cmd.HasParent() || !cmd.HasAvailableSubCommands() {
				built[strings.TrimSuffix(cmd.UseLine(), " [flags]")] = flagsOf(cmd)
			}
			for _, sub := range cmd.Commands() {
				visit(sub)
			}
		}
	}
	visit(rootCommand(new(env)))

	if got, want := slices.Sorted(maps.Keys(listed)), slices.Sorted(maps.Keys(built)); !slices.Equal(got, want) {
		t.Fatalf("the manual's headings are\n%q\nbut the commands are\n%q", got, want)
	}
	for usage, want := range built {
		slices.Sort(want)
		if got := slices.Sorted(slices.Values(listed[usage])); !slices.Equal(got, want) {
			t.Errorf("the manual gives %q the flags\n%v\nbut it has\n%v", usage, got, want)
		}
	}
}

// listedFlags reads the first column of the table under each command's heading.
func listedFlags(manual string) map[string][]string {
	listed, usage, flag := map[string][]string{}, "", regexp.MustCompile("`(-[\\w-]+)")
	for line := range strings.Lines(manual) {
		if strings.HasPrefix(line, "## worker") {
			usage = strings.Trim(line, "# \n")
			listed[usage] = nil
		} else if strings.HasPrefix(line, "| `-") {
			for _, match := range flag.FindAllStringSubmatch(strings.Split(line, "|")[1], -1) {
				listed[usage] = append(listed[usage], match[1])
			}
		}
	}
	return listed
}

func flagsOf(cmd *cobra.Command) (names []string) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		if names = append(names, "--"+f.Name); f.Shorthand != "" {
			names = append(names, "-"+f.Shorthand)
		}
	})
	return names
}

func TestEveryCommandInTheManualExistsWithItsFlags(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	found := 0
	for _, page := range append(pages, "../README.md") {
		for _, example := range examplesIn(readManual(t, page)) {
			found++
			root := rootCommand(new(env))
			root.InitDefaultHelpCmd()
			words := strings.Fields(example)
			cmd, _, _ := root.Find(words)
			if cmd == root {
				t.Errorf("%s: `worker %s` is no command", page, example)
			}
			for _, word := range words {
				if word == "--" {
					break
				}
				if name, isFlag := strings.CutPrefix(word, "--"); isFlag && cmd.Flag(name) == nil {
					t.Errorf("%s: %s has no flag %s", page, cmd.CommandPath(), word)
				}
			}
		}
	}
	if found == 0 {
		t.Error("no command was found")
	}
}

// examplesIn returns what follows "worker" in code spans, and in the lines of fenced blocks.
func examplesIn(page string) (examples []string) {
	inProse := regexp.MustCompile("`worker ([a-z][^`]*)`")
	inBlock := regexp.MustCompile(`(?m)(?:^|[$|] |^/\S*/)worker ([a-z][^|#\n]*)`)
	for i, part := range strings.Split(page, "```") {
		pattern := inProse
		if i%2 == 1 {
			pattern = inBlock
		}
		for _, match := range pattern.FindAllStringSubmatch(part, -1) {
			examples = append(examples, match[1])
		}
	}
	return examples
}
