package main

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestEveryUserEndsOnTheLastVersionAndNoneGoesBack(t *testing.T) {
	synced, err := run(t.Context(), filepath.Join(t.TempDir(), "app.db"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range users {
		if got := synced[name]; !slices.IsSorted(got) || slices.Index(got, editsEach) != len(got)-1 || len(got) == 0 {
			t.Errorf("%s was synced at the versions %v", name, got)
		}
	}
}
