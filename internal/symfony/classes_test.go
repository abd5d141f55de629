package symfony

import (
	"io/fs"
	"strings"
	"testing"
)

var shopSources = Sources{`App\`: {"/src"}}

func readFrom(files map[string]string) func(string) (string, error) {
	return func(path string) (string, error) {
		if source, ok := files[path]; ok {
			return source, nil
		}
		return "", fs.ErrNotExist
	}
}

func TestAncestorsAreFoundHoweverTheyAreNamed(t *testing.T) {
	read := readFrom(map[string]string{
		"/src/Mail/Welcome.php": "<?php\r\nnamespace App\\Mail;\r\nuse App\\Marks;\r\nuse Lib\\Slow as Heavy;\r\n" +
			"// class Welcome extends Old {\r\nfinal class Welcome extends Base /* for now */ implements\r\n  Heavy, Marks\\Async, \\Stringable\r\n{}",
		"/src/Mail/Base.php":   `<?php namespace App\Mail; use App\Marks\Async; abstract class Base implements Async {}`,
		"/src/Marks/Async.php": `<?php namespace App\Marks; interface Async extends \App\Mail\Welcome, Any {}`,
		"/src/Plain.php":       `<?php namespace App; class Plain {} class Other extends Plain {}`,
		"/secret.php":          `<?php`,
	})
	for class, want := range map[string]string{
		`App\Mail\Welcome`: `App\Mail\Base Lib\Slow App\Marks\Async Stringable App\Marks\Any`,
		`App\Plain`:        "",
	} {
		if got, found := shopSources.Ancestors(class, read); !found || strings.Join(got, " ") != want {
			t.Errorf("%s has the ancestors %q (found: %v), want %s", class, got, found, want)
		}
	}
	for _, other := range []string{"coffee.order", `App\Missing`, `App\..\secret`} {
		if _, found := shopSources.Ancestors(other, read); found {
			t.Errorf("%s was taken for a class", other)
		}
	}
}

func FuzzAncestors(f *testing.F) {
	f.Add(`<?php use A\B as C; class Job extends C\D implements \E, Job {}`)
	f.Fuzz(func(t *testing.T, source string) {
		ancestors, found := shopSources.Ancestors(`App\Job`, readFrom(map[string]string{"/src/Job.php": source}))
		if !found || len(ancestors) > len(source) {
			t.Errorf("got %q, %v", ancestors, found)
		}
	})
}
