package app

import (
	"context"
	"sync"
	"time"

	"github.com/messenger/messenger/internal/clock"
)

// jobPause is the time before a job that has failed runs again.
const jobPause = 5 * time.Second

// A Job runs in the background until its context ends. If it fails before that,
// the error is logged and the job is run again.
type Job func(ctx context.Context) error

// Background adds a job that runs beside this app's consumer or supervisor.
// Call it before they start. No job may assume that it is the only one of its kind.
func (a *App) Background(job Job) {
	a.ownJobs = append(a.ownJobs, job)
}

// startJobs returns the function that ends them. They outlast ctx, since
// handlers and workers do too.
func (a *App) startJobs(ctx context.Context, more ...Job) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	for _, job := range append(more, a.ownJobs...) {
		running.Go(func() { a.keepRunning(ctx, job) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (a *App) keepRunning(ctx context.Context, job Job) {
	for {
		err := job(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		a.Logger.Error("a background job failed", "error", err, "retry_in", jobPause)
		if !clock.Sleep(ctx, jobPause) {
			return
		}
	}
}
