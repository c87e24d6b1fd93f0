// Package rig runs the real programs that lastcall talks to, on loopback, for
// the tests and for the demo. Only testing.go knows about package testing.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a child that dies with this program.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// The kernel sends Pdeathsig when the thread that forked ends, so all children
// are forked by one thread that never does.
var forkThread = sync.OnceValue(func() chan<- func() {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread()
		for job := range jobs {
			job()
		}
	}()
	return jobs
})

func onForkThread(start func() error) error {
	started := make(chan error)
	forkThread() <- func() { started <- start() }
	return <-started
}

// StartProcess starts cmd and appends all its output to the file at logPath.
func StartProcess(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(log)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}

	if err := onForkThread(cmd.Start); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, logPath: logPath, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ExitCode reports it.
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has not ended. A nil Process has.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// ExitCode waits for the end. It returns -1 if a signal caused it.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = p.cmd.Process.Signal(signal) // It fails only if the process has just ended.
	}
}

// Freeze suspends the process. Its sockets stay open and answer nothing.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Kill ends the process at once and waits for it.
func (p *Process) Kill() {
	if p.Running() {
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
}

// Stop sends SIGTERM. If the process outlasts patience, Stop kills it and says so.
func (p *Process) Stop(patience time.Duration) error {
	if !p.Running() {
		return nil
	}
	p.Signal(syscall.SIGTERM)
	p.Thaw()
	select {
	case <-p.exited:
		return nil
	case <-time.After(patience):
		p.Kill()
		return fmt.Errorf("%s was still running %s after SIGTERM", p.name(), patience)
	}
}

// CPUTime is what the process's threads have used so far.
func (p *Process) CPUTime() (total time.Duration) {
	// The pattern is sound, and a thread that has just ended counts nothing.
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID()))
	for _, thread := range threads {
		var used time.Duration
		text, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(text), &used)
		total += used
	}
	return total
}

// Log returns all that the log file holds.
func (p *Process) Log() string { return readLog(p.logPath) }

// WaitReady waits until probe succeeds, and gives up at once if the process ends.
func (p *Process) WaitReady(patience time.Duration, probe func() error) error {
	err := Wait(patience, func() error {
		if !p.Running() {
			return Final(fmt.Errorf("it ended with %s", p.cmd.ProcessState))
		}
		return probe()
	})
	if err != nil {
		return fmt.Errorf("starting %s: %w\n%s", p.name(), err, lastLines(p.Log(), 15))
	}
	return nil
}

func (p *Process) name() string {
	return strings.TrimSuffix(filepath.Base(p.logPath), ".log")
}

func readLog(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Sprintf("(no log: %v)", err)
	}
	return string(text)
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// closeQuietly is for closes whose failure can lose nothing.
func closeQuietly(c interface{ Close() error }) { _ = c.Close() }
