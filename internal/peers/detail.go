package peers

import (
	"context"

	"github.com/lastcall-project/lastcall/pkg/hook"
)

// detailKey holds what a Lease says for people. No node reads it.
const detailKey = "lastcall/detail"

// Describe has each write of the Lease carry a text along, which never causes a
// write of its own. Call it before Run.
func (g *Group) Describe(detail func(context.Context) string) { g.detail = detail }

// DetailOf returns the text that a Lease carries along.
func DetailOf(lease hook.Object) string { return lease.Annotation(detailKey) }
