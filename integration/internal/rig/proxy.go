package rig

import (
	"net"
	"sync"
)

type proxyMode int

const (
	passing proxyMode = iota
	refusing
	frozen
	losingReplies
)

// Proxy stands between one client and a TCP server, so that a test can break
// a server that it shares with others.
type Proxy struct {
	address, target string

	mu       sync.Mutex
	changed  *sync.Cond
	mode     proxyMode
	listener net.Listener
	conns    map[net.Conn]bool
}

// StartProxy listens on loopback and passes everything to target.
func StartProxy(target string) (*Proxy, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	p := &Proxy{address: loopback(port), target: target, mode: refusing, conns: map[net.Conn]bool{}}
	p.changed = sync.NewCond(&p.mu)
	return p, p.Pass()
}

// HostPort is where the proxy listens.
func (p *Proxy) HostPort() string { return p.address }

// Pass ends any fault. What Freeze held back is delivered; connections that
// lost replies are cut.
func (p *Proxy) Pass() error { return p.switchTo(passing) }

// Refuse cuts all connections and refuses new ones, as a stopped server does.
func (p *Proxy) Refuse() error { return p.switchTo(refusing) }

// Freeze accepts connections and passes nothing, as a hung server does.
func (p *Proxy) Freeze() error { return p.switchTo(frozen) }

// LoseReplies delivers requests on open connections and drops what comes back.
func (p *Proxy) LoseReplies() error { return p.switchTo(losingReplies) }

// Close ends the proxy.
func (p *Proxy) Close() error { return p.Refuse() }

func (p *Proxy) switchTo(mode proxyMode) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if mode == p.mode {
		return nil
	}
	if mode == refusing || p.mode == losingReplies {
		for conn := range p.conns {
			closeQuietly(conn)
		}
	}
	switch {
	case mode == refusing:
		err = p.listener.Close()
	case p.mode == refusing:
		if p.listener, err = net.Listen("tcp", p.address); err != nil {
			return err
		}
		go p.accept(p.listener)
	}
	p.mode = mode
	p.changed.Broadcast()
	return err
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go p.serve(client)
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer closeQuietly(client)
	server, err := DialIn("", p.target)
	if err != nil {
		return
	}
	p.mu.Lock()
	p.conns[client] = true
	p.mu.Unlock()

	go p.forward(client, server, true)
	p.forward(server, client, false)

	p.mu.Lock()
	delete(p.conns, client)
	p.mu.Unlock()
}

func (p *Proxy) forward(to, from net.Conn, replies bool) {
	defer closeQuietly(to)
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		mode := p.waitWhileFrozen()
		if mode == refusing {
			return
		}
		if lost := replies && mode == losingReplies; !lost {
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
		if readErr != nil {
			return
		}
	}
}

func (p *Proxy) waitWhileFrozen() proxyMode {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.mode == frozen {
		p.changed.Wait()
	}
	return p.mode
}
