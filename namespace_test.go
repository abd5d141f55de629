package messenger

import "testing"

func TestNamespacesMatchAsInSymfony(t *testing.T) {
	var p patterns[string]
	for _, pattern := range []string{"*", `App\*`, "order.*", `App\Message\*`, `App\Message\Exact`} {
		*p.at(pattern) = pattern
	}
	for messageType, want := range map[string]string{
		`App\Message\Exact`:     `App\Message\Exact`,
		`App\Message\Shop\Sale`: `App\Message\*`,
		`App\Messages\Sale`:     `App\*`,
		`App\Message`:           `App\*`,
		`Application\Sale`:      "*",
		"order.paid":            "order.*",
	} {
		if got := p.match(messageType); got != want {
			t.Errorf("%s matches %s, want %s", messageType, got, want)
		}
	}
}
