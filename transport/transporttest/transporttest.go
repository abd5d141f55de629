// Package transporttest checks a store against the contract in package transport.
//
//	func TestContract(t *testing.T) {
//		transporttest.Run(t, func(t *testing.T) transport.Store { return openEmptyStore(t) })
//	}
package transporttest

import (
	"testing"
	"time"

	"github.com/messenger/messenger/transport"
)

// The only queues that the cases use, for a store that must declare them.
const (
	High   = "high"
	Low    = "low"
	Failed = "failed"
)

// An Option describes the store under test.
type Option func(*settings)

type settings struct{ granularity time.Duration }

// Granularity says how coarse the store's times are. The default is a millisecond.
func Granularity(d time.Duration) Option { return func(s *settings) { s.granularity = d } }

// Run runs, in parallel, every case that the store's abilities call for. open
// returns an empty store of its own for each, and closes it in t.Cleanup.
func Run(t *testing.T, open func(t *testing.T) transport.Store, options ...Option) {
	settings := settings{granularity: time.Millisecond}
	for _, option := range options {
		option(&settings)
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			store := open(t)
			if missing := c.needs &^ store.Abilities(); missing != 0 {
				t.Skipf("the store has no %s", missing)
			}
			c.run(&fixture{T: t, settings: settings, store: store})
		})
	}
}

var cases = []struct {
	name  string
	needs transport.Ability
	run   func(*fixture)
}{
	{"SendGivesAReceiptForEach", 0, sendGivesAReceiptForEach},
	{"SendRefusesAllIfOneIsBad", 0, sendRefusesAllIfOneIsBad},
	{"MessageArrivesByteForByte", 0, messageArrivesByteForByte},
	{"MessageWaitsUntilDue", 0, messageWaitsUntilDue},
	{"DeadLetterFromElsewhereKeepsItsRecord", 0, deadLetterFromElsewhereKeepsItsRecord},
	{"DepthCountsEachQueue", 0, depthCountsEachQueue},
	{"DepthCountsEachState", transport.Listing | transport.Keys, depthCountsEachState},
	{"ExpiredMessageDoesNotStart", transport.TTL, expiredMessageDoesNotStart},

	{"ClaimDoesNotWait", 0, claimDoesNotWait},
	{"ClaimTakesOnlyTheQueuesAskedFor", 0, claimTakesOnlyTheQueuesAskedFor},
	{"ClaimFollowsPriorityThenArrival", 0, claimFollowsPriorityThenArrival},
	{"ClaimFollowsDueTime", 0, claimFollowsDueTime},
	{"ClaimEndsAtItsBytes", 0, claimEndsAtItsBytes},
	{"CancelledClaimStrandsNothing", 0, cancelledClaimStrandsNothing},
	{"WorkersNeverShareAMessage", 0, workersNeverShareAMessage},
	{"KeepReleasesAtNoCost", 0, keepReleasesAtNoCost},
	{"DrainedIgnoresWhatIsNotDue", 0, drainedIgnoresWhatIsNotDue},
	{"DrainedCountsWhatOthersHold", transport.Listing, drainedCountsWhatOthersHold},

	{"DoneAndCancelRemove", 0, doneAndCancelRemove},
	{"ReleaseCostsNothing", 0, releaseCostsNothing},
	{"ReleaseKeepsPlaceAndHandled", transport.Listing, releaseKeepsPlaceAndHandled},
	{"RetryWaitsAndKeepsTheRecord", 0, retryWaitsAndKeepsTheRecord},
	{"DeadMovesWithTheRecord", 0, deadMovesWithTheRecord},
	{"RepeatedSettleDoesNoHarm", 0, repeatedSettleDoesNoHarm},
	{"OnlyTheHolderSettles", transport.Fencing, onlyTheHolderSettles},
	{"HoldStopsOneQueue", transport.Limits, holdStopsOneQueue},

	{"OrderedRunsOneAtATime", transport.Keys, orderedRunsOneAtATime},
	{"OrderedWaitsForARetry", transport.Keys, orderedWaitsForARetry},
	{"DeadAndCancelFreeTheKey", transport.Keys, deadAndCancelFreeTheKey},
	{"KeyIsScopedToItsQueue", transport.Keys, keyIsScopedToItsQueue},
	{"LatestReplacesThoseNotRunning", transport.Keys, latestReplacesThoseNotRunning},
	{"LatestReplacesOneThatComesBack", transport.Keys, latestReplacesOneThatComesBack},
	{"LatestLeavesOtherTypes", transport.Keys, latestLeavesOtherTypes},
	{"UniqueDropsUntilDoneOrDead", transport.Keys, uniqueDropsUntilDoneOrDead},
}
