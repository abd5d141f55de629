// Package deploy renders the systemd unit that runs the supervisor.
package deploy

import (
	_ "embed"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/messenger/messenger/supervisor"
)

var (
	//go:embed worker.service.tmpl
	source string
	layout = template.Must(template.New("unit").Funcs(template.FuncMap{"word": word, "argument": argument}).Parse(source))

	plainWord = regexp.MustCompile(`^[\w/.+,:=@%$-]+$`)
	userName  = regexp.MustCompile(`^\w[\w.@-]*\$?$`)
)

// A Unit describes a service. Every path must be absolute.
type Unit struct {
	Binary string
	Config string
	User   string
	// Grace is the config's; the stop timeout is set above it.
	Grace time.Duration
	// StateDirectory names a folder under /var/lib that systemd creates, for
	// User and its group to write to. It may be empty.
	StateDirectory string
	// Writable lists folders that must be writable wherever they are, such as
	// that of a SQLite file. Otherwise /usr, /boot and /etc are read-only.
	Writable []string
}

// Packaged returns the unit of the Debian package, which is worker.service.
func Packaged() Unit {
	return Unit{
		Binary:         "/usr/bin/worker",
		Config:         "/etc/worker/config.yaml",
		User:           "worker",
		Grace:          30 * time.Second,
		StateDirectory: "worker",
	}
}

// Render returns the text of the unit file.
func (u Unit) Render() (string, error) {
	if err := u.check(); err != nil {
		return "", err
	}
	var text strings.Builder
	err := layout.Execute(&text, struct {
		Unit
		StopSeconds int64
	}{u, int64((u.Grace + supervisor.StopMargin).Round(time.Second).Seconds())})
	return text.String(), err
}

func (u Unit) check() error {
	for _, path := range slices.Concat([]string{u.Binary, u.Config}, u.Writable) {
		switch {
		case !filepath.IsAbs(path):
			return fmt.Errorf("systemd needs an absolute path in place of %q", path)
		case !utf8.ValidString(path), strings.ContainsFunc(path, unicode.IsControl):
			return fmt.Errorf("systemd cannot take the characters in %q: rename it", path)
		}
	}
	if strings.ContainsAny(u.Binary, `"'\`) {
		return fmt.Errorf("systemd runs no program with a quote or backslash in its path: move %q", u.Binary)
	}
	if !userName.MatchString(u.User) {
		return fmt.Errorf("%q is not a user name: give the account that the service should run as", u.User)
	}
	return nil
}

// word quotes text as one item of a setting, in which % would start a specifier.
func word(text string) string {
	text = strings.ReplaceAll(text, "%", "%%")
	if plainWord.MatchString(text) {
		return text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// argument quotes text for a command line, in which $ would start a variable too.
func argument(text string) string {
	return word(strings.ReplaceAll(text, "$", "$$"))
}
