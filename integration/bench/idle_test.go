package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

// BenchmarkIdle watches a minute on mains, with a cnpg hook and a CEL hook configured.
func BenchmarkIdle(b *testing.B) {
	const settle, period = 20 * time.Second, time.Minute
	for _, targets := range []int{10, 5000} {
		b.Run(fmt.Sprint(targets), func(b *testing.B) {
			place := newSite(b)
			addTargets(b, place, targets)
			rig.Check(b, place.Configure(b.Context(), place.DatabaseHook()+"---\n"+pauseHook(place.Name), "restore: {onMains: 1s}"))
			rig.Check(b, place.Service.Start())
			upsmon, _ := startUpsmon(b, place.UPS)
			awaitLogins(b, place.UPS, 2)
			time.Sleep(settle)

			pid := place.Service.Process().PID()
			ours, theirs := cpuTime(b, pid), cpuTime(b, upsmon.PID())
			time.Sleep(period)
			b.ReportMetric(100*(cpuTime(b, pid)-ours).Seconds()/period.Seconds(), "lastcall-%core")
			b.ReportMetric(100*(cpuTime(b, upsmon.PID())-theirs).Seconds()/period.Seconds(), "upsmon-%core")
			b.ReportMetric(megabytes(b, pid, "VmRSS"), "lastcall-MB")
			b.ReportMetric(megabytes(b, pid, "RssAnon"), "lastcall-anon-MB")
			b.ReportMetric(megabytes(b, upsmon.PID(), "VmRSS"), "upsmon-MB")
			b.ReportMetric(0, "ns/op")
		})
	}
}
