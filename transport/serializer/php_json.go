package serializer

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"
)

// A jsonWriter turns PHP data into JSON. Back-references are written out in
// full, so a small body can ask for any size: room is the bytes left.
type jsonWriter struct {
	room int
	out  []byte
}

func (w *jsonWriter) render(v *value) ([]byte, error) {
	w.out = nil
	err := w.value(v, 0)
	w.room -= len(w.out)
	return w.out, err
}

func (w *jsonWriter) value(v *value, depth int) (err error) {
	if depth > maxDepth {
		return fmt.Errorf("it contains itself, or is nested more than %d deep", maxDepth)
	}
	switch v.kind {
	case 'N':
		w.out = append(w.out, "null"...)
	case 'b':
		w.out = strconv.AppendBool(w.out, v.text != "0")
	case 'i', 'd':
		err = w.number(v)
	case 's', 'E':
		w.text(v.text)
	case 'a', 'O':
		err = w.fields(v, depth)
	default:
		err = fmt.Errorf("class %.80q writes itself in a form of its own", v.class)
	}
	if err == nil && len(w.out) > w.room {
		return errors.New("it is over the limit of 16 MiB once expanded")
	}
	return err
}

func (w *jsonWriter) number(v *value) error {
	if n, err := strconv.ParseInt(v.text, 10, 64); err == nil {
		w.out = strconv.AppendInt(w.out, n, 10)
		return nil
	}
	f, err := strconv.ParseFloat(v.text, 64)
	if err != nil || v.kind == 'i' || math.IsInf(f, 0) || math.IsNaN(f) {
		return fmt.Errorf("%.40q is not a number that JSON has", v.text)
	}
	w.out = append(w.out, marshal(f)...)
	return nil
}

// text writes bytes that are not UTF-8 in a form that cannot be taken for text.
func (w *jsonWriter) text(s string) {
	if utf8.ValidString(s) {
		w.out = append(w.out, marshal(s)...)
		return
	}
	w.out = fmt.Appendf(w.out, `{"base64":"%s"}`, base64.StdEncoding.EncodeToString([]byte(s)))
}

func (w *jsonWriter) fields(v *value, depth int) error {
	if at, ok := v.dateTime(); ok {
		w.text(at)
		return nil
	}
	list, brackets := v.isList(), "{}"
	if list {
		brackets = "[]"
	}
	w.out = append(w.out, brackets[0])
	for i, f := range v.fields {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		if !utf8.ValidString(f.name) {
			return fmt.Errorf("the key %.40q is not UTF-8", f.name)
		}
		if !list {
			w.out = append(append(w.out, marshal(f.name)...), ':')
		}
		if err := w.value(f.value, depth+1); err != nil {
			return err
		}
	}
	w.out = append(w.out, brackets[1])
	return nil
}

func (v *value) isList() bool {
	for i, f := range v.fields {
		if f.name != strconv.Itoa(i) {
			return false
		}
	}
	return v.kind == 'a'
}
