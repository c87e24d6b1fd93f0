package rig

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// The users of every NUT server. The admin is a primary and may set variables.
const (
	NUTUser          = "monuser"
	NUTPassword      = "secret"
	NUTAdmin         = "admin"
	NUTAdminPassword = "admin-secret"
)

// NUTOptions shapes a NUT server. The zero value serves one UPS, named "ups",
// on mains and fully charged, on a free port of 127.0.0.1.
type NUTOptions struct {
	Names []string          // the UPSes
	Vars  map[string]string // added to every UPS; an empty value leaves a default out
	Host  string            // address to listen on, such as "::1"
	Port  int
	NetNS string   // path of a network namespace to run in
	Conf  []string // more lines for upsd.conf
	Users []string // more lines for upsd.users
}

// NUT is a real upsd with a real dummy-ups driver for each UPS.
type NUT struct {
	options NUTOptions
	dir     string
	upsd    *Process
	devices []*UPS
}

// StartNUT returns once every UPS can be read.
func StartNUT(options NUTOptions) (n *NUT, err error) {
	options.Host = cmp.Or(options.Host, "127.0.0.1")
	if len(options.Names) == 0 {
		options.Names = []string{"ups"}
	}
	if options.Port == 0 {
		if options.Port, err = FreePort(); err != nil {
			return nil, err
		}
	}
	n = &NUT{options: options}
	// The folder holds unix sockets, so its path must be short.
	if n.dir, err = os.MkdirTemp("", "nut"); err != nil {
		return nil, err
	}
	for _, name := range options.Names {
		vars := map[string]string{"ups.status": "OL", "battery.charge": "100", "battery.runtime": "1800"}
		maps.Copy(vars, options.Vars)
		maps.DeleteFunc(vars, func(_, value string) bool { return value == "" })
		n.devices = append(n.devices, &UPS{server: n, name: name, vars: vars})
	}
	if err = n.writeConfiguration(); err == nil {
		err = n.Start()
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *NUT) writeConfiguration() error {
	var drivers strings.Builder
	for _, name := range n.options.Names {
		fmt.Fprintf(&drivers, "[%s]\ndriver = dummy-ups\nport = %s.dev\n", name, name)
	}
	conf := append([]string{fmt.Sprintf("LISTEN %s %d", n.options.Host, n.options.Port)}, n.options.Conf...)
	users := append([]string{
		"[" + NUTAdmin + "]", "password = " + NUTAdminPassword, "actions = SET", "instcmds = ALL", "upsmon primary",
		"[" + NUTUser + "]", "password = " + NUTPassword, "upsmon secondary",
	}, n.options.Users...)
	return writeFiles(n.dir, map[string]string{
		"ups.conf":   drivers.String(),
		"upsd.conf":  strings.Join(conf, "\n") + "\n",
		"upsd.users": strings.Join(users, "\n") + "\n",
	})
}

// Start undoes Stop. Each UPS has the variables that were last set; FSD is clear.
func (n *NUT) Start() (err error) {
	for _, ups := range n.devices {
		if err := ups.startDriver(); err != nil {
			return err
		}
	}
	if n.upsd, err = n.startProgram("upsd", "upsd"); err != nil {
		return err
	}
	return n.upsd.WaitReady(Patience, func() error {
		for _, ups := range n.devices {
			if err := ups.shows(ups.vars); err != nil {
				return err
			}
		}
		return nil
	})
}

func (n *NUT) startProgram(name, logName string, args ...string) (*Process, error) {
	path, err := Find(name)
	if err != nil {
		return nil, err
	}
	// Staying the same user also keeps Pdeathsig in force.
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	argv := append([]string{path, "-F", "-u", me.Username}, args...)
	if n.options.NetNS != "" {
		argv = append([]string{"nsenter", "--net=" + n.options.NetNS}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = n.dir
	cmd.Env = []string{"NUT_CONFPATH=" + n.dir, "NUT_STATEPATH=" + n.dir, "NUT_ALTPIDPATH=" + n.dir}
	return StartProcess(cmd, filepath.Join(n.dir, logName+".log"))
}

// Stop kills upsd and the drivers, so that connections are refused. The drivers
// go too because dummy-ups 2.8.0 aborts on a SET from a restarted upsd.
func (n *NUT) Stop() {
	n.upsd.Kill()
	_ = os.Remove(filepath.Join(n.dir, "upsd.pid")) // A stale one can pass for a running upsd.
	for _, ups := range n.devices {
		ups.driver.Kill()
	}
}

// Restart drops all connections and clears FSD.
func (n *NUT) Restart() error {
	n.Stop()
	return n.Start()
}

// Freeze makes upsd silent, with its connections open.
func (n *NUT) Freeze() { n.upsd.Freeze() }

// Thaw undoes Freeze.
func (n *NUT) Thaw() { n.upsd.Thaw() }

// Close stops everything and removes its files.
func (n *NUT) Close() error {
	n.Stop()
	return os.RemoveAll(n.dir)
}

// HostPort is where upsd listens.
func (n *NUT) HostPort() string {
	return net.JoinHostPort(n.options.Host, strconv.Itoa(n.options.Port))
}

// Log returns what upsd has written.
func (n *NUT) Log() string { return n.upsd.Log() }

// UPS returns the i-th device of NUTOptions.Names.
func (n *NUT) UPS(i int) *UPS { return n.devices[i] }

// Ask sends commands as the admin, and returns the one-line reply to the last.
func (n *NUT) Ask(commands ...string) (string, error) {
	conn, err := DialIn(n.options.NetNS, n.HostPort())
	if err != nil {
		return "", err
	}
	defer closeQuietly(conn)
	if err := conn.SetDeadline(time.Now().Add(15 * time.Second)); err != nil {
		return "", err
	}
	replies := bufio.NewReader(conn)
	var reply string
	for _, command := range append([]string{"USERNAME " + NUTAdmin, "PASSWORD " + NUTAdminPassword}, commands...) {
		if _, err := fmt.Fprintln(conn, command); err != nil {
			return "", err
		}
		if reply, err = replies.ReadString('\n'); err != nil {
			return "", fmt.Errorf("%s: %w", command, err)
		}
		if reply = strings.TrimSpace(reply); strings.HasPrefix(reply, "ERR") {
			return "", fmt.Errorf("%s: %s", command, reply)
		}
	}
	return reply, nil
}
