package transport

import "strings"

// An Ability is a set of things that a store can do beyond the basic contract.
// What a store cannot do is refused, never ignored.
type Ability uint

// The abilities.
const (
	// Atomic stores keep all of a Send or none of it.
	Atomic Ability = 1 << iota
	// Keys stores honour [Message.Key].
	Keys
	// TTL stores honour [Message.TTL].
	TTL
	// Limits stores enforce rate limits, concurrency limits and [Settlement.Hold].
	Limits
	// Fencing stores refuse the settlement of a worker that has lost its hold.
	Fencing
	// Transactions stores can send inside an application's transaction.
	Transactions
	// Listing stores let operators look at single messages, and keep one id
	// for a message's whole life.
	Listing
)

var abilityNames = []string{"atomic sends", "keys", "TTL", "limits", "fencing", "transactions", "listing"}

// Has reports whether a includes all of want.
func (a Ability) Has(want Ability) bool { return a&want == want }

func (a Ability) String() string {
	var names []string
	for bit, name := range abilityNames {
		if a.Has(1 << bit) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
