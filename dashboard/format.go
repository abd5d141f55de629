package dashboard

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// number writes 1,234,567.
func number(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// compact writes 0.4, 12 or 1.2k.
func compact(value float64) string {
	switch {
	case value >= 999_500:
		return compact(value/1e6) + "M"
	case value >= 999.5:
		return compact(value/1e3) + "k"
	case value >= 9.95:
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0")
}

// rate takes the unit that gives at least one.
func rate(perSecond float64) string {
	switch {
	case perSecond >= 1:
		return compact(perSecond) + "/s"
	case perSecond*60 >= 1 || perSecond == 0:
		return compact(perSecond*60) + "/min"
	case perSecond*3600 >= 1:
		return compact(perSecond*3600) + "/h"
	}
	return compact(perSecond*86400) + "/day"
}

func percent(part, whole int64) string {
	share := 100 * float64(part) / float64(max(whole, 1))
	if part > 0 && share < 0.1 {
		return "<0.1%"
	}
	return compact(share) + "%"
}

func size(bytes int64) string {
	switch {
	case bytes >= 1000<<20:
		return compact(float64(bytes)/(1<<30)) + " GiB"
	case bytes >= 1000<<10:
		return compact(float64(bytes)/(1<<20)) + " MiB"
	case bytes >= 1000:
		return compact(float64(bytes)/(1<<10)) + " KiB"
	}
	return counted(bytes, "byte")
}

// lasting writes a length of time in one unit.
func lasting(d time.Duration) string {
	switch {
	case d <= 0:
		return "0 s"
	case d < 100*time.Microsecond:
		return "<0.1 ms"
	case d < 999*time.Millisecond:
		return compact(d.Seconds()*1000) + " ms"
	case d < time.Minute:
		return compact(d.Seconds()) + " s"
	case d < time.Hour:
		return compact(d.Minutes()) + " min"
	case d < 48*time.Hour:
		return compact(d.Hours()) + " h"
	}
	return compact(d.Hours()/24) + " days"
}

// when writes "5 min ago" or "in 5 min", with the exact time under the pointer.
func when(t time.Time) template.HTML {
	if t.IsZero() {
		return "–"
	}
	text := "just now"
	if d := time.Since(t).Truncate(time.Second); d > 0 {
		text = lasting(d) + " ago"
	} else if d < 0 {
		text = "in " + lasting(-d)
	}
	t = t.UTC()
	return template.HTML(fmt.Sprintf(`<time datetime="%s" title="%s UTC">%s</time>`, t.Format(time.RFC3339), t.Format(time.DateTime), text))
}

// sentence dresses an error's text for a page.
func sentence(text string) string {
	if text == "" {
		return ""
	}
	first, width := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[width:], ".") + "."
}

// prose sets what is between backquotes as code.
func prose(text string) template.HTML {
	text = template.HTMLEscapeString(text)
	for strings.Count(text, "`") >= 2 {
		text = strings.Replace(strings.Replace(text, "`", "<code>", 1), "`", "</code>", 1)
	}
	return template.HTML(text)
}
