package config

import (
	"bytes"
	"encoding/json"
)

// appendJSON writes any YAML as JSON. It keeps the order of keys and the digits of numbers,
// and leaves dates as they were typed.
func (v value) appendJSON(out []byte) []byte {
	switch {
	case v.isMap():
		out = append(out, '{')
		for i, e := range v.entries() {
			if i > 0 {
				out = append(out, ',')
			}
			out = e.appendJSON(append(appendJSONString(out, e.key), ':'))
		}
		return append(out, '}')
	case v.isList():
		out = append(out, '[')
		for i, element := range v.items() {
			if i > 0 {
				out = append(out, ',')
			}
			out = element.appendJSON(out)
		}
		return append(out, ']')
	default:
		return v.appendJSONScalar(out)
	}
}

func (v value) appendJSONScalar(out []byte) []byte {
	switch v.node.ShortTag() {
	case "!!null":
		return append(out, "null"...)
	case "!!bool", "!!int", "!!float":
		literal := bytes.ToLower([]byte(v.node.Value))
		if !json.Valid(literal) { // such as 01234, which may be octal, decimal or a postcode
			v.fail("JSON has no such number; write it in plain decimal digits, or in quotes if it is text")
		}
		return append(out, literal...)
	default:
		s, _ := v.expand()
		return appendJSONString(out, s)
	}
}

func appendJSONString(out []byte, s string) []byte {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // every string can be encoded
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
