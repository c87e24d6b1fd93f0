package nut

import (
	"errors"
	"net"
	"reflect"
	"strings"
	"time"

	gonut "github.com/robbiet480/go.nut"
)

// plainTransport speaks through go.nut.
type plainTransport struct {
	client gonut.Client
	conn   *net.TCPConn
}

// newPlainTransport hands go.nut a connection of ours. Its own Connect has no
// timeout, hides errors, and makes a socket that nobody can close.
func newPlainTransport(conn *net.TCPConn) (*plainTransport, error) {
	t := &plainTransport{conn: conn}
	field := reflect.ValueOf(&t.client).Elem().FieldByName("conn")
	if !field.IsValid() || field.Type() != reflect.TypeOf(conn) {
		return nil, errors.New("this program was built with an unsupported version of go.nut")
	}
	*(**net.TCPConn)(field.Addr().UnsafePointer()) = conn
	// go.nut reads a line of any length; a small window keeps a flood slow until watchFlood ends it.
	return t, conn.SetReadBuffer(maxReply)
}

func (t *plainTransport) exchange(command string) (string, error) {
	if err := t.conn.SetWriteDeadline(time.Now().Add(replyTimeout)); err != nil {
		return "", err
	}
	flooded := watchFlood(t.conn)
	lines, err := t.client.SendCommand(command)
	switch {
	case flooded(), err == nil && len(lines[0]) > maxReply:
		return "", errReplyTooLong
	case err != nil:
		return "", fromProse(err)
	}
	return lines[0], nil
}

// refusalsByProse undoes go.nut's wording of ERR replies, which drops the code.
var refusalsByProse = map[string]refusal{
	"are not sufficient to execute":  accessDenied,
	"is not known to upsd":           "UNKNOWN-UPS",
	"support the variable":           "VAR-NOT-SUPPORTED",
	"support the instant command":    "CMD-NOT-SUPPORTED",
	"sent an argument to a command":  "INVALID-ARGUMENT",
	"deliver the instant command":    "INSTCMD-FAILED",
	"deliver the set request":        "SET-FAILED",
	"is not writable":                "READONLY",
	"that UPS is not connected":      "DRIVER-NOT-CONNECTED",
	"providing regular updates":      "DATA-STALE",
	"sent an invalid PASSWORD":       "INVALID-PASSWORD",
	"sent an invalid USERNAME":       "INVALID-USERNAME",
	"requires a username":            "USERNAME-REQUIRED",
	"requires a passname":            "PASSWORD-REQUIRED",
	"recognize the requested":        unknownCommand,
	"in the request is not valid":    "INVALID-VALUE",
	"in a SET command is too long":   "TOO-LONG",
	"already sent LOGIN for a UPS":   "ALREADY-LOGGED-IN",
	"not support the requested feat": "FEATURE-NOT-SUPPORTED",
}

func fromProse(err error) error {
	var writeErr *net.OpError
	if errors.As(err, &writeErr) {
		return err
	}
	if cause, isRead := strings.CutPrefix(err.Error(), "error reading response: "); isRead {
		if strings.HasSuffix(cause, "i/o timeout") {
			return errSilent
		}
		return errHungUp
	}
	for prose, code := range refusalsByProse {
		if strings.Contains(err.Error(), prose) {
			return code
		}
	}
	return refusal("ERR")
}
