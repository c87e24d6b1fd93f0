package rig

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// UPS is one dummy-ups device. Its setters return once upsd shows the change,
// which can take a second.
type UPS struct {
	server *NUT
	name   string
	vars   map[string]string
	driver *Process
}

func (u *UPS) startDriver() (err error) {
	var definition strings.Builder
	for name, value := range u.vars {
		fmt.Fprintf(&definition, "%s: %s\n", name, value)
	}
	if err := writeFiles(u.server.dir, map[string]string{u.name + ".dev": definition.String()}); err != nil {
		return err
	}
	socket := filepath.Join(u.server.dir, "dummy-ups-"+u.name)
	for _, stale := range []string{socket, socket + ".pid"} {
		if err := os.RemoveAll(stale); err != nil {
			return err
		}
	}
	if u.driver, err = u.server.startProgram("dummy-ups", "dummy-ups-"+u.name, "-a", u.name); err != nil {
		return err
	}
	return u.driver.WaitReady(Patience, func() error {
		_, err := os.Stat(socket)
		return err
	})
}

// Address is the device in upsmon's spelling, ups@host:port.
func (u *UPS) Address() string { return u.name + "@" + u.server.HostPort() }

// Driver is the dummy-ups process. Freezing it leads to DATA-STALE after upsd's
// MAXAGE; killing it, to DRIVER-NOT-CONNECTED.
func (u *UPS) Driver() *Process { return u.driver }

// SetStatus sets ups.status, such as "OB LB".
func (u *UPS) SetStatus(status string) error { return u.Set(map[string]string{"ups.status": status}) }

// SetCharge sets battery.charge.
func (u *UPS) SetCharge(percent int) error {
	return u.Set(map[string]string{"battery.charge": strconv.Itoa(percent)})
}

// SetRuntime sets battery.runtime.
func (u *UPS) SetRuntime(left time.Duration) error {
	return u.Set(map[string]string{"battery.runtime": strconv.Itoa(int(left.Seconds()))})
}

// Set changes variables that the device had when it started, ups.status last.
func (u *UPS) Set(vars map[string]string) error {
	var commands []string
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		commands = append(commands, fmt.Sprintf("SET VAR %s %s %q", u.name, name, vars[name]))
	}
	if _, err := u.server.Ask(commands...); err != nil {
		return err
	}
	maps.Copy(u.vars, vars)
	for deadline := time.Now().Add(Patience); ; time.Sleep(25 * time.Millisecond) {
		if err := u.shows(vars); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (u *UPS) shows(vars map[string]string) error {
	for name, want := range vars {
		got, err := u.Get(name)
		if err != nil {
			return err
		}
		if got != want && got != "FSD "+want {
			return fmt.Errorf("%s of %s is %q, want %q", name, u.name, got, want)
		}
	}
	return nil
}

// Get reads a variable.
func (u *UPS) Get(name string) (string, error) {
	reply, err := u.server.Ask(fmt.Sprintf("GET VAR %s %s", u.name, name))
	if err != nil {
		return "", err
	}
	return strconv.Unquote(strings.TrimPrefix(reply, fmt.Sprintf("VAR %s %s ", u.name, name)))
}

// SetFSD latches the forced shutdown flag, as a primary does. Only a restart of
// upsd clears it.
func (u *UPS) SetFSD() error {
	_, err := u.server.Ask("FSD " + u.name)
	return err
}

// Logins returns how many clients are logged in.
func (u *UPS) Logins() (int, error) {
	reply, err := u.server.Ask("GET NUMLOGINS " + u.name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimPrefix(reply, "NUMLOGINS "+u.name+" "))
}
