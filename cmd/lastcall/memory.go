package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/lastcall-project/lastcall/internal/sequence"
)

const (
	trimEvery = 10 * time.Second
	// restingHeap is a little more than an idle service's heap reaches between collections.
	restingHeap = 10 << 20
)

var _ = attend(trimMemory)

// trimMemory gives back what a run or a look at the cluster has used. An idle
// service allocates too little for the runtime to do so soon by itself.
func trimMemory(ctx context.Context, s service) {
	ticker := time.NewTicker(trimEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if heapHeld() > restingHeap && s.Snapshot().State.Phase == sequence.Watching {
			debug.FreeOSMemory()
		}
	}
}

// heapHeld is the heap's memory that the kernel counts as ours.
func heapHeld() (held uint64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	for _, sample := range samples {
		held += sample.Value.Uint64()
	}
	return held
}
