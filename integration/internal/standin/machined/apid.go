package machined

import (
	"context"
	"crypto/tls"
	stdx509 "crypto/x509"
	"maps"
	"net"
	"slices"

	"github.com/siderolabs/crypto/x509"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// ServeAPID answers as apid on a loopback port, over mutual TLS, for machines by
// their node address. A call that names no node goes to the lowest address. The
// server's Talosconfig has the given role, such as "os:operator".
func ServeAPID(nodes map[string]*Machine, clientRole string) (*Server, error) {
	ca, err := x509.NewSelfSignedCertificateAuthority(x509.Organization("talos"))
	if err != nil {
		return nil, err
	}
	serverPair, err := x509.NewKeyPair(ca, x509.CommonName("apid"), x509.IPAddresses([]net.IP{net.IPv4(127, 0, 0, 1)}),
		x509.ExtKeyUsage([]stdx509.ExtKeyUsage{stdx509.ExtKeyUsageServerAuth}))
	if err != nil {
		return nil, err
	}
	clientPair, err := x509.NewKeyPair(ca, x509.Organization(clientRole),
		x509.ExtKeyUsage([]stdx509.ExtKeyUsage{stdx509.ExtKeyUsageClientAuth}))
	if err != nil {
		return nil, err
	}
	clients := stdx509.NewCertPool()
	clients.AddCert(ca.Crt)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	server := serve(listener, routeByNode(nodes), grpc.Creds(credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{*serverPair.Certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    clients,
		MinVersion:   tls.VersionTLS13,
	})))
	server.Talosconfig, err = clientconfig.NewConfig("stand-in", []string{listener.Addr().String()}, ca.CrtPEM,
		x509.NewCertificateAndKeyFromKeyPair(clientPair)).Bytes()
	if err != nil {
		server.Close()
		return nil, err
	}
	return server, nil
}

func routeByNode(nodes map[string]*Machine) router {
	return func(ctx context.Context) (*Machine, []string, error) {
		addresses := append(metadata.ValueFromIncomingContext(ctx, "node"), slices.Sorted(maps.Keys(nodes))...)
		if len(addresses) == 0 || nodes[addresses[0]] == nil {
			return nil, nil, status.Error(codes.Unavailable, "no route to that node")
		}
		caller, _ := peer.FromContext(ctx)
		info, ok := caller.AuthInfo.(credentials.TLSInfo)
		if !ok {
			return nil, nil, status.Error(codes.Unauthenticated, "no client certificate")
		}
		return nodes[addresses[0]], info.State.PeerCertificates[0].Subject.Organization, nil
	}
}
