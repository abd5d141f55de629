// Package app builds a running system from a config. It is the only wiring.
//
//	a, err := app.Open(ctx, "config.yaml")
//	defer a.Close()
//	env, err := a.Bus.Dispatch(ctx, BrewCoffee{Size: "large"})
//
// It links no mailer, dashboard or broker client. Package cli supplies those
// through [WithStore] and [WithHandlers].
package app

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/internal/upkeep"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// An App is a bus with the stores behind it.
type App struct {
	Bus    *messenger.Bus
	Config *config.Config
	// Store is the config's database. It holds the transports that have no dsn,
	// and the workers, locks and schedules of all.
	Store  *sqlqueue.Store
	Logger *slog.Logger

	ownJobs   []Job
	closers   []io.Closer
	alerting  alerting
	schedules []*upkeep.Schedule // from Go
	// fileAwaitsMigrate says that Store may not create its SQLite file, but Migrate may.
	fileAwaitsMigrate bool
}

// Open builds the app that a config file describes. An empty path means the
// file that the worker binary would find. It connects on first use.
func Open(ctx context.Context, path string, options ...Option) (*App, error) {
	path, err := config.Find(path)
	if err != nil {
		return nil, err
	}
	c, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	return New(ctx, c, options...)
}

// New is [Open] for a config that was built in code. It fills in c's defaults.
func New(ctx context.Context, c *config.Config, options ...Option) (*App, error) {
	if err := c.Prepare(); err != nil {
		return nil, err
	}
	s := newSettings(options)
	a := &App{Config: c, Logger: s.logger}
	if err := a.build(ctx, s); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

func (a *App) build(ctx context.Context, s *settings) error {
	if err := a.openDatabase(ctx, s); err != nil {
		return err
	}
	stores, err := a.openStores(s)
	if err != nil {
		return err
	}
	if err := checkAbilities(a.Config, stores); err != nil {
		return err
	}
	if a.Bus, err = newBus(a.Config, stores); err != nil {
		return err
	}
	a.countEvents()
	a.warnOfInheritedRoutes()
	return errors.Join(a.addHandlers(s.buildHandler), a.addAlerts(s.buildHandler))
}

// Migrate brings the database's tables up to date, and returns how many
// migrations that took. The first use does the same, unless auto_setup is off.
func (a *App) Migrate(ctx context.Context) (applied int, err error) {
	if !a.fileAwaitsMigrate {
		return a.Store.Migrate(ctx)
	}
	creator, err := sqlqueue.Open(a.Config.Database, sqlqueue.Options{Log: a.Logger})
	if err != nil {
		return 0, err
	}
	applied, err = creator.Migrate(ctx)
	return applied, errors.Join(err, creator.Close())
}

// Close ends the config's handlers and closes the stores. A pool or database
// that the application supplied stays open.
func (a *App) Close() error {
	var errs []error
	for _, closer := range slices.Backward(a.closers) {
		errs = append(errs, closer.Close())
	}
	a.closers = nil
	return errors.Join(errs...)
}
