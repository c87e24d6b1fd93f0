package cnpg

import (
	"context"

	"github.com/lastcall-project/lastcall/pkg/hook"
)

// switchOver handles a cluster when only some nodes leave.
func (h *databases) switchOver(_ context.Context, _ hook.Reader, _ hook.Run, _ hook.Target, _ hook.Goal) (hook.Step, error) {
	return hook.Step{Failed: true, Why: "this release cannot move a primary; set the hook's scope to cluster"}, nil
}
