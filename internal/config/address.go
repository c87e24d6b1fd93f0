package config

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const defaultNUTPort = 3493

var (
	upsNamePattern  = regexp.MustCompile(`^[A-Za-z0-9._+-]+$`)
	hostNamePattern = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)
)

// Address is where a UPS is served.
type Address struct {
	UPS  string
	Host string // without brackets
	Port int
}

// ParseAddress reads upsmon's spelling, ups[@host[:port]].
func ParseAddress(text string) (Address, error) {
	name, server, hasServer := strings.Cut(text, "@")
	address := Address{UPS: name, Host: "localhost", Port: defaultNUTPort}
	if strings.Count(text, "@") > 1 || hasServer && strings.Contains(name, ":") {
		// Not echoed: it looks like user:password@host.
		return Address{}, fmt.Errorf("the address must be ups@host:port; credentials go in username and password")
	}
	if strings.ContainsFunc(text, unicode.IsSpace) {
		// Not echoed: it may be a whole MONITOR line.
		return Address{}, fmt.Errorf("the address has a space in it; write only ups@host:port, and put credentials in username and password")
	}
	if !upsNamePattern.MatchString(name) {
		return Address{}, fmt.Errorf("address %q does not begin with a UPS name; write ups@host:port, with a name that `upsc -l HOST` lists", text)
	}
	if hasServer {
		if err := address.setServer(server); err != nil {
			return Address{}, fmt.Errorf("address %q: %w", text, err)
		}
	}
	return address, nil
}

func (a *Address) setServer(server string) error {
	host, port, hasPort := strings.Cut(server, ":")
	switch {
	case strings.HasPrefix(server, "["):
		inside, rest, closed := strings.Cut(server[1:], "]")
		port, hasPort = strings.CutPrefix(rest, ":")
		if _, err := netip.ParseAddr(inside); err != nil || !closed || !hasPort && rest != "" {
			return fmt.Errorf("the host is no IPv6 address in brackets; write %s@[::1]:%d", a.UPS, defaultNUTPort)
		}
		host = inside
	case strings.Contains(port, ":"):
		return fmt.Errorf("an IPv6 address needs brackets; write %s@[%s]", a.UPS, server)
	case !hostNamePattern.MatchString(host):
		return fmt.Errorf("%q is no host name; write %s@host:port", host, a.UPS)
	}
	a.Host = host
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return fmt.Errorf("the port must be a number from 1 to 65535; NUT's is %d", defaultNUTPort)
		}
		a.Port = int(number)
	}
	return nil
}

// Server returns host:port, ready to dial.
func (a Address) Server() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

// String returns the address with its defaults spelled out.
func (a Address) String() string { return a.UPS + "@" + a.Server() }
