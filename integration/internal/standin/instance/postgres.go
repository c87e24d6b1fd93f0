package instance

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

type server struct {
	process *os.Process
	done    chan struct{} // closed once err is set
	err     error
}

func start() (*server, error) {
	// The PID in a lock file from an earlier container may be anyone's in this one.
	if err := os.RemoveAll(filepath.Join(dataDir, "postmaster.pid")); err != nil {
		return nil, err
	}
	cmd := exec.Command("postgres", "-c", "listen_addresses=*", "-c", "unix_socket_directories="+socketDir, "-c", "wal_keep_size=512MB")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &server{process: cmd.Process, done: make(chan struct{})}
	go func() {
		s.err = cmd.Wait()
		close(s.done)
	}()
	return s, nil
}

// exited never fires for a server that was not started.
func (s *server) exited() <-chan struct{} {
	if s == nil {
		return nil
	}
	return s.done
}

// stop asks for a smart (SIGTERM) or fast (SIGINT) shutdown, and reports whether it ended in time.
func (s *server) stop(mode syscall.Signal, timeout <-chan time.Time) bool {
	_ = s.process.Signal(mode) // It fails only if the server has gone.
	select {
	case <-s.done:
		return true
	case <-timeout:
		return false
	}
}

func exists(file string) bool {
	_, err := os.Stat(filepath.Join(dataDir, file))
	return err == nil
}

func isStandby() bool { return exists("standby.signal") }

func run(ctx context.Context, argv ...string) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func query(ctx context.Context, sql string) (string, error) {
	out, err := exec.CommandContext(ctx, "psql", "--no-psqlrc", "--tuples-only", "--no-align", "--command", sql).Output()
	return strings.TrimSpace(string(out)), err
}

func checkpoint() {
	if isStandby() {
		return
	}
	if _, err := query(context.Background(), "CHECKPOINT"); err != nil {
		log.Printf("no checkpoint: %v", err)
	}
}

// replaceData fills a new folder and only then makes it the data folder.
func replaceData(fill func(dir string) error) error {
	const fresh = dataDir + ".new"
	if err := os.RemoveAll(fresh); err != nil {
		return err
	}
	if err := fill(fresh); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(dataDir), os.Rename(fresh, dataDir))
}

// initialise makes a database unless there is one. It trusts every client.
func initialise(ctx context.Context) error {
	if exists("PG_VERSION") {
		return nil
	}
	return replaceData(func(dir string) error {
		if err := run(ctx, "initdb", "--no-sync", "--auth=trust", "--encoding=UTF8", dir); err != nil {
			return err
		}
		const rules = "local all all trust\nhost all all all trust\nhost replication all all trust\n"
		return os.WriteFile(filepath.Join(dir, "pg_hba.conf"), []byte(rules), 0o600)
	})
}

// clone makes this instance a streaming replica, whatever it was before.
func clone(ctx context.Context, primary, name string) error {
	return replaceData(func(dir string) error {
		return run(ctx, "pg_basebackup", "--no-sync", "--checkpoint=fast", "--write-recovery-conf", "--pgdata", dir,
			"--dbname", "connect_timeout=5 host="+primary+" application_name="+name)
	})
}

// promote first lets the old primary send all it has, for a while.
func promote(ctx context.Context) error {
	for end := time.Now().Add(10 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		if receivers, _ := query(ctx, "SELECT count(*) FROM pg_stat_wal_receiver"); receivers == "0" {
			break
		}
	}
	return run(ctx, "pg_ctl", "promote", "--wait")
}
