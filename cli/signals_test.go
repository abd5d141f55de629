package cli

import (
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestASignalThatArrivesTwiceAtOnceDoesNotEndTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, hurried := make(chan os.Signal, 1), false
		go func() {
			awaitSecondSignal(signals, false)
			hurried = true
		}()
		for _, want := range []bool{false, true} {
			signals <- syscall.SIGTERM
			if synctest.Wait(); hurried != want {
				t.Errorf("hurried is %v, want %v", hurried, want)
			}
			time.Sleep(time.Second)
		}
	})
}
