package rig

import (
	"errors"
	"fmt"
	"time"
)

// Patience is the upper limit for anything that is expected to happen. It is
// generous because only a failing test ever waits that long.
const Patience = 90 * time.Second

type finalError struct{ error }

// Final marks an error of a check that waiting cannot cure.
func Final(err error) error { return finalError{err} }

// Wait calls check until it returns nil. After patience it returns the last error.
func Wait(patience time.Duration, check func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil || errors.As(err, new(finalError)) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", patience, err)
		}
		time.Sleep(pause)
	}
}

// Hold calls check for the whole period, and returns its first error.
func Hold(period time.Duration, check func() error) error {
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		if err := check(); err != nil {
			return err
		}
	}
	return check()
}
