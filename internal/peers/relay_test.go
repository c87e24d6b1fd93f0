package peers

import (
	"fmt"
	"testing"

	"github.com/lastcall-project/lastcall/internal/sequence"
)

// crowd is so many more workers, of a release that cannot relay.
func crowd(workers int) (text string) {
	for i := range workers {
		text += fmt.Sprintf("; old%d draining", i)
	}
	return text
}

func TestWhoFollowsARelay(t *testing.T) {
	const relay = "; cp1 draining relays"
	many := crowd(smallSet - 1)
	expect(t, Roster.relay, map[string]string{
		"w1 draining battery" + relay + many:                          "cp1",
		"w1 holding battery" + relay + many:                           "cp1",
		"w1 halting committed" + relay + many:                         "cp1",
		"w1 draining battery" + relay + crowd(smallSet-2):             "",
		"w1 battery" + relay + many:                                   "",
		"w1 holding" + relay + many:                                   "",
		"w1 draining" + relay + many:                                  "cp1",
		"w1 restoring battery" + relay + many:                         "",
		"w1 draining battery goal=poweroff" + relay + many:            "",
		"w1 draining battery primary" + relay + many:                  "",
		"cp2 draining battery" + relay + many:                         "",
		"w1 draining battery; w0 draining relays; cp1 ups=b" + many:   "",
		"w1 draining battery; w0 draining relays; cp1 holding" + many: "w0",
	})
}

func TestWhoIsFollowed(t *testing.T) {
	self := "w2 draining battery" + crowd(smallSet)
	expect(t, Roster.relay, map[string]string{
		self:                                     "",
		self + "; w3 relays":                     "",
		self + "; w3 relays; w1 relays":          "w1",
		self + "; w1 relays; cp2 relays":         "cp2",
		self + "; cp2 relays; cp1 relays":        "cp1",
		self + "; cp1 relays; w3 relays primary": "w3",

		self + "; cp1 relays unwatched; cp2 relays":             "cp2",
		self + "; cp1 relays unwatched; w1 relays":              "",
		self + "; w1 relays follows=w0":                         "",
		self + "; w1 relays draining dead":                      "",
		self + "; w1 relays removed":                            "",
		self + "; w1 relays unready unheard":                    "",
		self + "; w1 relays ups=b draining":                     "",
		self + "; w1 relays remote":                             "",
		self + "; w1 relays draining goal=reboot":               "",
		self + "; w1 relays halting accepted cleared=3":         "",
		self + "; w1 relays halting accepted cleared=4 unheard": "",
		self + "; w1 relays halting accepted cleared=4":         "w1",
	})
}

func TestWhatARelayClears(t *testing.T) {
	const follower = "; w1 draining follows=cp1 reached="
	expect(t, func(r Roster) int { return r.relayed().Cleared }, map[string]string{
		"cp1 draining reached=3" + follower + "3":                        "3",
		"cp1 draining reached=2" + follower + "3":                        "2",
		"cp1 draining reached=3" + follower + "3; w2 draining reached=1": "1",
		"cp1 draining reached=3" + follower + "3; w2":                    "0",
		"cp1 draining reached=3" + follower + "3; w2 draining dead":      "3",
		"cp1 draining reached=3" + follower + "3; w2 ups=b draining":     "0",
		"cp1 draining reached=3; w1 draining reached=3":                  "0",
		"cp1 draining reached=3 goal=poweroff" + follower + "3":          "0",
	})
}

func TestARelayPassesOnACommitButNoHearsay(t *testing.T) {
	const follower = "; w1 draining follows=cp1"
	expect(t, func(r Roster) bool { return r.relayed().SeesCommit }, map[string]string{
		"cp1; w2 halting committed" + follower:                 "true",
		"cp1 seesCommit; w2 halting committed dead" + follower: "false",
		"cp1; cp2 seesCommit" + follower:                       "false",
		"cp1 seesCommit; w2 halting committed":                 "false",
	})
}

func TestBarrierThroughARelay(t *testing.T) {
	// The other peers are as they were when the relay was chosen.
	const self = "w1 draining follows=cp1; w2 preparing; cp1 draining "
	expect(t, func(r Roster) []string { return r.Behind(sequence.Cordoned) }, map[string]string{
		self + "reached=3 cleared=1":         "[cp1 or a node that it waits for]",
		self + "reached=3 cleared=2":         "[]",
		self + "reached=4 cleared=4 unheard": "[cp1 or a node that it waits for]",
	})
}
