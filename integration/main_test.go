// Package integration plays power events through the real binary. See docs/testing.md.
package integration

import (
	"flag"
	"log"
	"os"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

var shared = rig.Shared{Options: rig.ClusterOptions{Audit: true}}

func TestMain(m *testing.M) {
	// Scenarios mostly wait, so more can run than there are cores. -parallel still wins.
	if err := flag.Set("test.parallel", "10"); err != nil {
		log.Fatal(err)
	}
	os.Exit(shared.Run(m, &fleets))
}
