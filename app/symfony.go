package app

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/messenger/messenger"
)

// warnOfInheritedRoutes speaks up at the first dispatch of each PHP class that goes
// elsewhere than PHP would send it.
func (a *App) warnOfInheritedRoutes() {
	if a.Config.Imported == nil {
		return
	}
	// The project's classes are few. Other types may be endless, so only the first are remembered.
	const mostOtherBytes = 64 << 10
	var examined sync.Map
	var otherBytes atomic.Int64
	examine := func(class string) {
		if _, done := examined.Load(class); done {
			return
		}
		warning, isClass := a.Config.InheritedRoute(class, transportNames(a.Bus.Route(class)))
		if isClass || otherBytes.Add(int64(len(class))) <= mostOtherBytes {
			examined.Store(class, true)
		}
		if warning != "" {
			a.Logger.Warn(warning)
		}
	}
	a.Bus.UseOnDispatch(func(next messenger.DispatchFunc) messenger.DispatchFunc {
		return func(ctx context.Context, envelopes []*messenger.Envelope) error {
			for _, e := range envelopes {
				if _, directed := messenger.StampOf[messenger.TransportsStamp](e); !directed {
					examine(e.MessageType())
				}
			}
			return next(ctx, envelopes)
		}
	})
}

func transportNames(transports []*messenger.Transport) (names []string) {
	for _, t := range transports {
		names = append(names, t.Name)
	}
	return names
}
