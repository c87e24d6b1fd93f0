package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/lastcall-project/lastcall/internal/beat"
	"github.com/lastcall-project/lastcall/internal/sequence"
)

const (
	trimEvery = 10 * time.Second
	// slack is how far the heap may grow from where the last trim left it.
	slack = 1 << 20
)

var _ = attend(trimMemory)

// trimMemory gives back what a run or a look at the cluster has used. An idle
// service allocates too little for the runtime to do so soon by itself.
func trimMemory(ctx context.Context, s service) {
	for trimmed := uint64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(beat.Next(trimEvery)):
		}
		if trimmed = min(trimmed, heapHeld()); heapHeld() > trimmed+slack && s.Snapshot().State.Phase == sequence.Watching {
			// The first collection only empties the pools.
			runtime.GC()
			debug.FreeOSMemory()
			trimmed = heapHeld()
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
