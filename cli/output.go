package cli

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// A format is the value of a listing's --format.
type format string

const (
	textFormat format = "text"
	jsonFormat format = "json"
)

// formatFlag gives cmd a --format.
func formatFlag(cmd *cobra.Command) *format {
	f := textFormat
	cmd.Flags().Var(parsedFlag(&f, parseFormat), "format", "the `FORMAT` of the output: text or json")
	return &f
}

func parseFormat(text string) (format, error) {
	if f := format(strings.ToLower(text)); f == textFormat || f == jsonFormat {
		return f, nil
	}
	return "", errors.New("not a format; write text or json")
}

// print writes value as JSON, or else what text puts in a table.
func (f *format) print(w io.Writer, value any, text func(t *table)) error {
	if *f == jsonFormat {
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	t := newTable(w)
	text(t)
	return t.flush()
}

// A table aligns rows in columns. A row of one cell or none starts the alignment afresh.
type table struct{ columns *tabwriter.Writer }

func newTable(w io.Writer) *table {
	return &table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
}

// row adds a line. Its cells may hold users' text.
func (t *table) row(cells ...string) {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = printable(cell)
	}
	_, _ = io.WriteString(t.columns, strings.TrimRight(strings.Join(escaped, "\t"), "\t")+"\n") // flush reports it
}

func (t *table) flush() error { return t.columns.Flush() }

// printable escapes what could start a line or steer a terminal.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, isUnprintable) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if isUnprintable(r) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

func isUnprintable(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}
