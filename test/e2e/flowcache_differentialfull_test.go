//go:build lab && full

package e2e

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"testing"

	"ovn-bgp-agent/test/lab/replay"
)

var (
	replayParts  = flag.String("parts", "", "a regular expression for the steps of the flow cache's differential test")
	replayRounds = flag.Int("rounds", 60, "how many rounds of random traffic that test sends in each setting")
	replayPasses = flag.Int("passes", 1, "how often that test makes each change")
)

func TestGuestTheSameFramesArriveWithAndWithoutTheCache(t *testing.T) {
	replay.Run(t, replay.Spec{Seed: cmp.Or(*faultSeed, rand.Uint64()), Parts: *replayParts, Rounds: *replayRounds, Passes: *replayPasses})
}
