// Package beat lines up the service's periodic work. Waking is most of what an
// idle service costs, and timers that end together wake it once.
package beat

import "time"

// Next is the time to the next multiple of period. It is never more than period,
// whatever the wall clock does.
func Next(period time.Duration) time.Duration {
	now := time.Now()
	return now.Truncate(period).Add(period).Sub(now)
}
