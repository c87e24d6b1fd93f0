package main

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/lastcall-project/lastcall/internal/host/talos"
)

const probeLimit = 10 * time.Second

var _ = attend(warnOfHost)

// warnOfHost shows on mains what would keep the host from stopping.
func warnOfHost(ctx context.Context, s service) {
	driver, action, log := s.Driver, s.Config.Host.Action, s.Log
	limited, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	if err := driver.Probe(limited, action); err != nil && ctx.Err() == nil {
		log.Error("the host could not be stopped now", zap.Error(err))
	}
	if machined, ok := driver.(*talos.Driver); ok {
		if running, err := machined.NUTClientRunning(limited); err == nil && running {
			log.Warn("nut-client runs beside lastcall, and would cordon and drain under its hooks; remove that extension")
		}
	}
}
