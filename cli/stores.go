package cli

import "github.com/messenger/messenger/app"

// storeOptions supplies the stores that package app does not link, each as an [app.WithStore].
func storeOptions() []app.Option {
	return []app.Option{}
}
