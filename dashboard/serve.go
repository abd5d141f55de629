package dashboard

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// shutdownGrace is how long requests may go on once serving has ended.
const shutdownGrace = 2 * time.Second

// Serve answers on the listener until ctx ends, and closes it.
func (d *Dashboard) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           d,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       sending.time,
		WriteTimeout:      acting.time + looking.time,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(d.app.Logger.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends what is left
	<-failed
	return nil
}
