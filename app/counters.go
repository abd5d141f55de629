package app

import "github.com/messenger/messenger/internal/counters"

// countEvents feeds the dashboard's charts and /metrics. Producers count too, as duplicates are dropped there.
func (a *App) countEvents() {
	if !a.NeedsDatabase() {
		return
	}
	recorder := counters.New(a.Store, a.Logger)
	a.Bus.Observe(recorder.Observe)
	a.closers = append(a.closers, recorder)
}
