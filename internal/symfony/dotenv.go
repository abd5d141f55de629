package symfony

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"strings"
)

// A variable comes from a .env file.
type variable struct {
	text    string
	literal bool // in single quotes, so it refers to no other
	// earlier is the one that it overrides, which is what its own name refers to.
	earlier *variable
}

var (
	singleQuoted = regexp.MustCompile(`(?m)^\s*(?:export\s+)?(\w+)='`)
	dumpedLine   = regexp.MustCompile(`'(\w+)' => '((?:[^'\\]|\\.)*)'`)
	reference    = regexp.MustCompile(`\\\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?::[-=]([^}]*))?\}`)
)

// readDotenv reads the files that Symfony's Dotenv would, and so finds APP_ENV.
func (p *Project) readDotenv() error {
	if dumped, err := p.readDump(); dumped || err != nil {
		return err
	}
	p.values.variables = map[string]*variable{}
	if err := p.readEnvFile(".env"); err != nil {
		return err
	}
	if p.Environment != "test" {
		if err := p.readEnvFile(".env.local"); err != nil {
			return err
		}
	}
	environment := p.Environment
	return errors.Join(p.readEnvFile(".env."+environment), p.readEnvFile(".env."+environment+".local"))
}

// readDump reads what `composer dump-env` wrote, which stands in for all the other files.
func (p *Project) readDump() (bool, error) {
	const name = ".env.local.php"
	path := filepath.Join(p.values.dir, name)
	if !exists(path) {
		return false, nil
	}
	source, err := p.values.host.ReadText(path)
	p.values.variables = map[string]*variable{"APP_ENV": {}}
	for _, line := range dumpedLine.FindAllStringSubmatch(source, -1) {
		p.values.variables[line[1]] = &variable{text: strings.NewReplacer(`\\`, `\`, `\'`, `'`).Replace(line[2]), literal: true}
	}
	if p.findEnvironment(); err != nil || p.Environment != p.values.variables["APP_ENV"].text {
		return false, err
	}
	p.Files = append(p.Files, name)
	return true, nil
}

func (p *Project) readEnvFile(name string) error {
	defer p.findEnvironment()
	path := filepath.Join(p.values.dir, name)
	if !exists(path) {
		return nil
	}
	source, err := p.values.host.ReadText(path)
	if err != nil {
		return err
	}
	found, err := p.values.host.ReadEnv(path)
	for name, text := range found {
		p.values.variables[name] = &variable{text: text, earlier: p.values.variables[name]}
	}
	for _, match := range singleQuoted.FindAllStringSubmatch(source, -1) {
		p.values.variables[match[1]] = &variable{text: found[match[1]], literal: true}
	}
	p.Files = append(p.Files, name)
	return err
}

func (p *Project) findEnvironment() {
	p.values.steps = 0
	name, _ := p.values.variable("APP_ENV")
	p.Environment = cmp.Or(name, "dev")
	p.values.environment = p.Environment
}

// variable looks in the real environment first.
func (v *values) variable(name string) (string, bool) {
	if text, ok := v.host.LookupEnv(name); ok {
		return text, true
	}
	found := v.variables[name]
	return v.interpolate(name, found), found != nil
}

func (v *values) interpolate(name string, found *variable) string {
	switch {
	case found == nil:
		return ""
	case found.literal || !v.step():
		return found.text
	}
	return reference.ReplaceAllStringFunc(found.text, func(written string) string {
		if written == `\$` {
			return "$"
		}
		parts := reference.FindStringSubmatch(written)
		other, fallback := parts[1]+parts[2], parts[3]
		if other == name {
			return cmp.Or(v.interpolate(name, found.earlier), fallback)
		}
		text, _ := v.variable(other)
		return cmp.Or(text, fallback)
	})
}
