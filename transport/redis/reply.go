package redis

import redigo "github.com/gomodule/redigo/redis"

// An entry is one element of a stream.
type entry struct {
	id     string
	fields []any // names and values in turn
}

func (e *entry) RedisScan(reply any) error { return scan(reply, &e.id, &e.fields) }

// news is what a read has found in one stream.
type news struct {
	stream  string
	entries []entry
}

func (n *news) RedisScan(reply any) error { return scan(reply, &n.stream, &n.entries) }

// A group is one that reads a stream.
type group struct{ name string }

func (g *group) RedisScan(reply any) error { return scan(reply, nil, &g.name) }

// scan reads the first elements of an array.
func scan(reply any, targets ...any) error {
	elements, err := redigo.Values(reply, nil)
	if err == nil {
		_, err = redigo.Scan(elements, targets...)
	}
	return err
}

// listOf reads an array, and takes no reply for an empty one.
func listOf[E any](reply any, err error) (list []E, _ error) {
	if err == nil {
		err = scan([]any{reply}, &list)
	}
	return list, err
}

// numberAndIDs reads the reply of a script that ends with return {number, ids}.
func numberAndIDs(reply any, err error) (number int64, ids []string, _ error) {
	if err == nil {
		err = scan(reply, &number, &ids)
	}
	return number, ids, err
}
