package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/messenger/messenger/internal/human"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport"
)

func printDetail(t *table, d ops.Detail) {
	for _, field := range detailFields(d) {
		if field[1] != "" {
			t.row(field[0], field[1])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		t.row("Header", name+": "+d.Headers[name])
	}
	if d.BodyBase64 {
		printBlock(t, "Body, which is not text, as base64", d.Body)
	} else {
		printBlock(t, "Body", d.Body)
	}
	printHistory(t, d.History)
}

func detailFields(d ops.Detail) [][2]string {
	state, key := string(d.State), ""
	if d.WaitsFor != 0 {
		state += fmt.Sprintf(": it waits for %d", d.WaitsFor)
	} else if d.Overtaken {
		state += ", and overtaken by a later message with its key"
	}
	if d.Key != "" {
		key = fmt.Sprintf("%s (%s)", d.Key, d.KeyMode)
	}
	return [][2]string{
		{"ID", digits(d.ID)},
		{"Type", d.Type},
		{"Transport", d.Transport},
		{"Origin", d.Origin},
		{"State", state},
		{"Key", key},
		{"Created", inFull(d.CreatedAt)},
		{"Due", inFull(d.DueAt)},
		{"Expires", inFull(d.ExpiresAt)},
		{"Started", inFull(d.StartedAt)},
		{"Died", inFull(d.DiedAt)},
		{"Finished", inFull(d.FinishedAt)},
		{"Failures", digits(d.Failures)},
		{"Crashes", digits(d.Crashes)},
		{"Error", human.Line(d.Error, 4*errorWidth)},
		{"Handled by", strings.Join(d.Handled, ", ")},
		{"Defect", d.Defect},
	}
}

func printHistory(t *table, history transport.History) {
	for _, attempt := range history {
		printBlock(t, fmt.Sprintf("Attempt at %s on %s", inFull(attempt.At), attempt.Host), attempt.Error)
	}
	for _, attempt := range history {
		if attempt.Stack != "" {
			printBlock(t, "Stack", attempt.Stack)
		}
	}
}

// printBlock indents a text of many lines under a heading.
func printBlock(t *table, heading, text string) {
	t.row()
	t.row(heading + ":")
	for line := range strings.Lines(text) {
		t.row("  " + strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
}
