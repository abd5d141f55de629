package cli

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/cafe"
)

// showCafe keeps the café trading, with its dashboard served, until ctx ends.
func (e *env) showCafe(ctx context.Context, c *cafe.Cafe, a *app.App) error {
	s, err := e.baristas(a)
	if err != nil {
		return err
	}
	settings := madeUpHTTP()
	parts, running := errgroup.WithContext(ctx)
	parts.Go(func() error { return s.Run(running) })
	parts.Go(func() error { return c.Trade(running, a.Bus) })
	parts.Go(func() error {
		return serveDashboard(running, a, settings, "", func(url string) {
			e.printf("The café is open, with real workers and a stream of orders. Watch it at\n\n    %s\n\nCtrl-C closes it.\n", signInLink(url, settings))
		})
	})
	return unlessStopped(ctx, parts.Wait())
}
