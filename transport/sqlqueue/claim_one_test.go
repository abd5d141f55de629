package sqlqueue_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

func TestClaimOfOneGivesWhatALargerOneDoes(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"plain":   `type = 'other'`,
		"headers": `headers = '{"a":"b"}'`,
		"broken":  `headers = 'not JSON'`,
		"long":    `body = '` + strings.Repeat("é", 5000) + `'`,
		"keyed":   `message_key = 'k', key_mode = 'unique'`,
		"failed":  `failures = 1, history = '{"error":"no"}'`,
		"crashed": `crashes = 1, lone_crashes = 1`,
		"counted": `failures = 9223372036854775807, crashes = 1`,
		"half":    `handled = '"first"'`,
		"dead":    `origin = 'elsewhere'`,
		"binary":  `body = 'AAE=', body_base64 = true`,
		"ancient": `available_at = '-infinity', created_at = 'infinity'`,
	} {
		t.Run(name, func(t *testing.T) {
			r := postgresRig(t, sqlqueue.Options{})
			r.send(note("m"))
			r.exec(`UPDATE messenger_messages SET ` + change)
			claimWith := func(count int, queues ...string) transport.Delivery {
				h := r.frozen(queues...)
				got := h.claim(count)
				if len(got) != 1 {
					r.Fatalf("a claim of %d from %q gave %d messages", count, queues, len(got))
				}
				h.settle(ending(transport.Release, got...)...)
				got[0].Token, got[0].Tenure = 0, nil
				return *got[0]
			}
			want := claimWith(2, "q")
			for _, queues := range [][]string{{"q"}, {"high", "q", "low"}} {
				if got := claimWith(1, queues...); !reflect.DeepEqual(got, want) {
					r.Errorf("from %q came\n%+v, want\n%+v", queues, got, want)
				}
			}
		})
	}
}
