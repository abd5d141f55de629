// Package testenv runs throwaway servers for tests and benchmarks.
//
// Every server listens on a free loopback port, keeps its files in a temporary
// directory, runs unprivileged even when its caller is root, and ends with the
// calling process however that ends.
//
// StartX returns an error and leaves Close to the caller. NewX does the same
// for a test and closes the server with it. A test whose server is not
// installed is skipped, or fails if CI or MESSENGER_REQUIRE_SERVERS is set.
package testenv

import (
	"errors"
	"io"
	"os"
	"testing"
	"time"
)

// patience bounds every wait. It is long because only a failing test spends it.
const patience = time.Minute

// Eventually waits until cond holds. If it never does, the test fails with
// "gave up waiting for " and what.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	if !poll(cond) {
		t.Fatalf("gave up waiting for %s after %s", what, patience)
	}
}

func poll(cond func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Require returns the path of a program that the test cannot do without.
// If it is missing, the test ends as for a missing server, naming debianPackage.
func Require(t testing.TB, program, debianPackage string) string {
	t.Helper()
	path, err := findProgram(program, debianPackage)
	check(t, err)
	return path
}

// adopt makes a server that has just been started end with the test.
func adopt[S io.Closer](t testing.TB, server S, err error) S {
	t.Helper()
	check(t, err)
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}

func check(t testing.TB, err error) {
	t.Helper()
	required := os.Getenv("CI") != "" || os.Getenv("MESSENGER_REQUIRE_SERVERS") != ""
	if errors.Is(err, errNotInstalled) && !required {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
