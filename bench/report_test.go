package main

import (
	"errors"
	"strings"
	"testing"
)

func TestTableHoldsOursToTheBestPeer(t *testing.T) {
	entrants := []contender{{name: "us", role: ours}, {name: "a"}, {name: "b"}, {name: "bare", role: limit}}
	for _, test := range []struct {
		metric metric
		runs   [][]float64 // by entrant; a negative value is a failed run
		want   string
	}{
		{
			metric{unit: perSecond, ratio: 2}, [][]float64{{9000, 11000, 10000}, {1000}, {4000}, {1234567}},
			"10,000/s ±10% | 1,000/s | 4,000/s | 1,234,567/s | 2.50x b | 2x | met",
		},
		{
			metric{unit: milliseconds, ratio: 2}, [][]float64{{2}, {3}, {9}},
			"2.00 ms | 3.00 ms | 9.00 ms |  | 1.50x a | 2x | missed",
		},
		{
			metric{unit: perSecond, ratio: 1, bound: 900}, [][]float64{{800}, {400}},
			"800/s | 400/s |  |  | 2.00x a | 1x and 900/s | missed",
		},
		{
			metric{unit: perSecond, ratio: 4, rival: "a"}, [][]float64{{500}, {100}, {400}},
			"500/s | 100/s | 400/s |  | 5.00x a | 4x | met",
		},
		{metric{unit: megabytes, bound: 40}, [][]float64{{30}}, "30 MB |  |  |  |  | 40 MB | met"},
		{metric{unit: perSecond, ratio: 2}, [][]float64{{30}}, "30/s |  |  |  |  | 2x | "},
		{metric{unit: perSecond, ratio: 2}, [][]float64{{30, -1}, {1}}, "failed | 1/s |  |  |  | 2x | "},
	} {
		rows := newRows(workload{metrics: []metric{test.metric}})
		for i, values := range test.runs {
			for _, value := range values {
				var err error
				if value < 0 {
					err = errors.New("messages are left")
				}
				record(rows, entrants[i], []float64{value}, err)
			}
		}
		if got := table(entrants, rows); !strings.HasSuffix(got, "|  | "+test.want+" |\n") {
			t.Errorf("want the row %q, got\n%s", test.want, got)
		}
	}
}
