package transport

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Carried starts the name of a header in which a store keeps what it needs to
// write a message again as it came. Such a header travels with the message, but
// handlers do not see it, a dispatch cannot set it, and it counts toward no limit.
const Carried = "Carried-"

// IsCarried reports whether a header is one of those.
func IsCarried(name string) bool { return strings.HasPrefix(name, Carried) }

// EncodeHeaders writes headers as a JSON object.
func EncodeHeaders(headers map[string]string) string {
	if len(headers) == 0 {
		return "{}"
	}
	encoded, _ := json.Marshal(headers) // strings always encode
	return string(encoded)
}

// DecodeHeaders takes what other software may have written: PHP's [] for none, and
// values that are not strings, which are kept as their JSON.
func DecodeHeaders(text string) (map[string]string, error) {
	if text == "{}" || text == "[]" || text == "" {
		return nil, nil
	}
	var values map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &values); err != nil {
		return nil, fmt.Errorf("the headers are not a JSON object: %.80q", text)
	}
	headers := make(map[string]string, len(values))
	for name, value := range values {
		var s string
		if json.Unmarshal(value, &s) != nil {
			s = string(value)
		}
		headers[name] = s
	}
	return headers, nil
}
