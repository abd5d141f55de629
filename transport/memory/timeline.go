package memory

import (
	"cmp"
	"container/heap"
	"time"
)

// A timeline is a heap of rows by time, then by id.
type timeline []*mark

// A mark is a row's place on one timeline.
type mark struct {
	row   *row // nil while it is not on the timeline
	at    time.Time
	index int
}

func (t *timeline) add(m *mark, r *row, at time.Time) {
	m.row, m.at = r, at
	heap.Push(t, m)
}

func (t *timeline) remove(m *mark) {
	if m.row != nil {
		heap.Remove(t, m.index)
		m.row = nil
	}
}

func (t timeline) Len() int { return len(t) }

func (t timeline) Less(i, j int) bool {
	return cmp.Or(t[i].at.Compare(t[j].at), cmp.Compare(t[i].row.id, t[j].row.id)) < 0
}

func (t timeline) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].index, t[j].index = i, j
}

func (t *timeline) Push(x any) {
	m := x.(*mark)
	m.index = len(*t)
	*t = append(*t, m)
}

func (t *timeline) Pop() any {
	last := len(*t) - 1
	m := (*t)[last]
	(*t)[last] = nil
	*t = (*t)[:last]
	return m
}
