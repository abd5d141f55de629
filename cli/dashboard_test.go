package cli

import (
	"errors"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestListeningWaitsOnlyAMomentForATakenPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		address := old.Addr().String()
		if _, err := listen(t.Context(), address); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("a port that stays taken: got %v", err)
		}

		result := make(chan error)
		go func() {
			next, err := listen(t.Context(), address)
			if err == nil {
				err = next.Close()
			}
			result <- err
		}()
		synctest.Wait() // it has found the port taken
		if err := errors.Join(old.Close(), <-result); err != nil {
			t.Errorf("a port that comes free: got %v", err)
		}
	})
}
