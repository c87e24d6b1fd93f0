package nut

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/lastcall-project/lastcall/internal/config"
	"github.com/lastcall-project/lastcall/internal/textfile"
)

// lineTransport speaks over any connection. go.nut cannot do TLS.
type lineTransport struct {
	conn   net.Conn
	reader *bufio.Reader
}

func newLineTransport(conn net.Conn) *lineTransport {
	return &lineTransport{conn: conn, reader: bufio.NewReaderSize(conn, maxReply)}
}

func (t *lineTransport) exchange(command string) (string, error) {
	if err := t.conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(t.conn, command+"\n"); err != nil {
		return "", err
	}
	line, err := t.reader.ReadSlice('\n')
	switch {
	case errors.Is(err, bufio.ErrBufferFull):
		return "", errReplyTooLong
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "", errSilent
	case err != nil:
		return "", errHungUp
	}
	reply := string(line[:len(line)-1])
	return reply, asRefusal(reply)
}

// startTLS never falls back to plain text.
func startTLS(ctx context.Context, conn net.Conn, settings config.TLS, host string) (*lineTransport, error) {
	tlsConfig := &tls.Config{ServerName: cmp.Or(settings.ServerName, host), MinVersion: tls.VersionTLS12}
	if settings.CAFile != "" {
		pem, err := textfile.Read(settings.CAFile)
		if err != nil {
			return nil, fmt.Errorf("reading tls.caFile: %w", err)
		}
		tlsConfig.RootCAs = x509.NewCertPool()
		if !tlsConfig.RootCAs.AppendCertsFromPEM([]byte(pem)) {
			return nil, fmt.Errorf("tls.caFile %s holds no PEM certificate", settings.CAFile)
		}
	}
	reply, err := newLineTransport(conn).exchange("STARTTLS")
	if err == nil && !strings.HasPrefix(reply, "OK") {
		err = unexpected(reply)
	}
	if err != nil {
		return nil, fmt.Errorf("STARTTLS: %w", err)
	}
	// upsd serves nobody else during a handshake, so it must be short.
	if err := conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return nil, err
	}
	secure := tls.Client(conn, tlsConfig)
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS handshake: %w; check tls.caFile, tls.serverName and this host's clock", withoutAddresses(err))
	}
	return newLineTransport(secure), nil
}
