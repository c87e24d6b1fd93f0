package rig

import (
	"context"
	"crypto/rand"
	"os"
)

// Launch starts another command of the binary, as Run does, and does not wait
// for it. Its input is stdin, which may be nil.
func (s *Service) Launch(stdin *os.File, args ...string) (*Process, error) {
	cmd := s.command(context.Background(), args...)
	if stdin != nil {
		cmd.Stdin = stdin
	}
	return StartProcess(cmd, s.Path("command-"+rand.Text()+".log"))
}
