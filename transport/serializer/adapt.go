package serializer

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/messenger/messenger/transport"
)

// Adapt is [transport.Shared]'s method for a queue in format f. Go writes a nil
// slice or map as null, for which PHP deletes a message: they become empty ones.
func (f Format) Adapt(m *transport.Message, value any) (err error) {
	if value != nil && bytes.Contains(m.Body, []byte("null")) {
		filled := copyOf(reflect.ValueOf(value))
		if err := fill(filled); err != nil {
			return err
		}
		if m.Body, err = json.Marshal(filled.Interface()); err != nil {
			return err
		}
	}
	return f.check(m)
}

// fill replaces the nil slices and maps in v. It copies all that v points to,
// since that is the caller's.
func fill(v reflect.Value) error {
	if writesItself(v.Type()) {
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return fillTarget(v)
	case reflect.Struct:
		return fillFields(v)
	case reflect.Map:
		return fillMap(v)
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		return fillElements(v)
	case reflect.Array:
		return fillElements(v)
	default:
		return nil
	}
}

func fillTarget(v reflect.Value) error {
	if v.IsNil() {
		return nil
	}
	if !v.CanSet() {
		return fmt.Errorf("the embedded %s may hide a nil slice or map, for which PHP would delete the message: embed it by value", v.Type())
	}
	target := copyOf(v.Elem())
	err := fill(target)
	if v.Kind() == reflect.Pointer {
		target = target.Addr()
	}
	v.Set(target)
	return err
}

func fillFields(v reflect.Value) error {
	for i := range v.NumField() {
		f := v.Type().Field(i)
		promotes := f.Anonymous && (f.Type.Kind() == reflect.Struct || f.Type.Kind() == reflect.Pointer)
		if f.Tag.Get("json") == "-" || !f.IsExported() && !promotes {
			continue
		}
		if err := fill(v.Field(i)); err != nil {
			return err
		}
	}
	return nil
}

func fillMap(v reflect.Value) error {
	filled := reflect.MakeMapWithSize(v.Type(), v.Len())
	for key, element := range v.Seq2() {
		element = copyOf(element)
		if err := fill(element); err != nil {
			return err
		}
		filled.SetMapIndex(key, element)
	}
	v.Set(filled)
	return nil
}

func fillElements(v reflect.Value) error {
	for i := range v.Len() {
		if err := fill(v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func writesItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func copyOf(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	return c
}

// Map is a map for a message from PHP, which writes an empty one as [].
type Map[V any] map[string]V

// UnmarshalJSON takes an object or an empty array.
func (m *Map[V]) UnmarshalJSON(data []byte) error {
	if string(data) == "[]" {
		data = []byte("{}")
	}
	return json.Unmarshal(data, (*map[string]V)(m))
}
