package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/dashboard"
	"github.com/messenger/messenger/internal/clock"
)

func dashboardCommand(e *env) *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve the web pages, the JSON API and the metrics",
		Long: "Serve the web pages, the JSON API, /metrics and /healthz, as supervise does when the config has http.\n" +
			"Without http, this makes up a token and prints a link that signs in with it.",
		Args: argCount(0, 0),
		RunE: e.withApp(create, func(ctx context.Context, a *app.App, _ []string) error { return e.dashboard(ctx, a, address) }),
	}
	cmd.Flags().StringVar(&address, "listen", "", "the `HOST:PORT` to serve on (default the config's, or a free port on 127.0.0.1)")
	return cmd
}

func (e *env) dashboard(ctx context.Context, a *app.App, address string) error {
	if err := e.setUp(ctx, a); err != nil { // it may add schedules
		return err
	}
	settings := madeUpHTTP()
	if a.Config.HTTP != nil {
		settings = *a.Config.HTTP
	}
	if address != "" {
		settings.Listen = address
	}
	return serveDashboard(ctx, a, settings, "", func(url string) {
		if a.Config.HTTP == nil {
			url = signInLink(url, settings)
		}
		e.printf("The dashboard is at %s\n", url)
	})
}

// madeUpHTTP serves one person at this machine, for the life of the process.
func madeUpHTTP() config.HTTP { return config.HTTP{Listen: "127.0.0.1:0", Token: rand.Text()} }

func signInLink(url string, settings config.HTTP) string { return url + "?token=" + settings.Token }

// addDashboard has a supervisor serve its config's http. A port that is taken
// is logged and tried again, as it is no reason to handle no messages.
func addDashboard(a *app.App) error {
	settings := a.Config.HTTP
	if settings == nil {
		return nil
	}
	host, _ := os.Hostname() // as workers name it
	a.Background(func(ctx context.Context) error {
		return serveDashboard(ctx, a, *settings, host, func(url string) { a.Logger.Info("serving the dashboard", "url", url) })
	})
	return settings.Unresolved.Err()
}

// serveDashboard tells ready its address, and serves until ctx ends.
func serveDashboard(ctx context.Context, a *app.App, settings config.HTTP, host string, ready func(url string)) error {
	if err := settings.Unresolved.Err(); err != nil {
		return err
	}
	d, err := dashboard.New(a, dashboard.Options{Token: settings.Token, DispatchToken: settings.DispatchToken, Host: host})
	if err != nil {
		return err
	}
	defer d.Close()
	listener, err := listen(ctx, settings.Listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot serve the dashboard: %s is in use, perhaps by a supervisor that serves it; give another address", settings.Listen)
	}
	if err != nil {
		return fmt.Errorf("cannot serve the dashboard: %w; give an address such as 127.0.0.1:8080", err)
	}
	ready("http://" + listener.Addr().String() + "/")
	return d.Serve(ctx, listener)
}

// listen gives a port a moment to come free. A reload closes the old listener while
// it starts workers, and each of those holds a copy between its fork and its exec.
func listen(ctx context.Context, address string) (net.Listener, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for {
		listener, err := net.Listen("tcp", address)
		if !errors.Is(err, syscall.EADDRINUSE) || !clock.Sleep(ctx, 10*time.Millisecond) {
			return listener, err
		}
	}
}
