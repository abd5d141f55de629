package ops_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestTypesAreBoundedAcrossWorkersAndNoCountIsLost(t *testing.T) {
	eachSystem(t, func(s *system) {
		const workers, each = 4, sqlqueue.MaxSeries / 2
		var flushing sync.WaitGroup
		for worker := range workers {
			counts := map[sqlqueue.Series]*sqlqueue.Counts{}
			for i := range each {
				counts[sqlqueue.Series{Transport: "high", Type: fmt.Sprint(worker*each*3/4 + i)}] = &sqlqueue.Counts{Handled: 1}
			}
			flushing.Go(func() {
				if err := s.store.AddCounts(s.Context(), counts); err != nil {
					s.Error(err)
				}
			})
		}
		flushing.Wait()
		totals, err := s.Totals(s.Context())
		s.must(err)
		activity, err := s.Activity(s.Context(), ops.LastHour)
		s.must(err)
		for _, series := range [][]ops.TypeCounts{totals, activity.Types} {
			var sum sqlqueue.Counts
			for _, c := range series {
				sum.Add(c.Counts)
			}
			if len(series) != sqlqueue.MaxSeries+1 || sum.Handled != workers*each {
				s.Errorf("%d series with %d handled", len(series), sum.Handled)
			}
		}
	})
}

func TestMinutesAgeOutOfTheChartsButNotOutOfTheTotals(t *testing.T) {
	eachSystem(t, func(s *system) {
		counts := sqlqueue.Counts{Handled: 3_000_000_000, Failed: 2, Dead: 3, Superseded: 4, Duplicate: 5, HandlerSeconds: 0.5, WaitSeconds: 7}
		s.must(s.store.AddCounts(s.Context(), map[sqlqueue.Series]*sqlqueue.Counts{{Transport: "high", Type: "a"}: &counts}))
		age := func(minutes int) (pruned int64) {
			s.exec(`UPDATE messenger_minutes SET minute = minute - $1`, minutes)
			pruned, err := s.store.PruneCounters(s.Context())
			s.must(err)
			return pruned
		}
		place := func(span ops.Span) int {
			activity, err := s.Activity(s.Context(), span)
			s.must(err)
			return slices.Index(activity.Transports["high"], counts)
		}
		if age(10); place(ops.LastHour) != 49 && place(ops.LastHour) != 48 { // the minute may turn
			s.Errorf("ten minutes ago is step %d", place(ops.LastHour))
		}
		if pruned := age(23 * 60); pruned != 0 || place(ops.LastHour) >= 0 || place(ops.LastDay) < 0 {
			s.Errorf("after 23 hours %d are pruned, and the steps are %d and %d", pruned, place(ops.LastHour), place(ops.LastDay))
		}
		pruned := age(2 * 60)
		totals, err := s.Totals(s.Context())
		if pruned != 1 || err != nil || len(totals) != 1 || totals[0].Counts != counts {
			s.Errorf("after 25 hours %d are pruned, and the totals are %+v, %v", pruned, totals, err)
		}
	})
}
