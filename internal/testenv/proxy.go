package testenv

import (
	"net"
	"net/url"
	"sync"
	"testing"
	"time"
)

// A Proxy forwards TCP connections to a server, and plays a faulty network on
// request. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	dsn      string
	running  sync.WaitGroup

	mu       sync.Mutex
	thawed   *sync.Cond // signals that a link was resumed or cut
	links    map[*link]struct{}
	target   string
	delay    time.Duration
	refusing bool
	stalling bool
	trap     *trap
}

// A trap waits for the request whose reply is to be lost.
type trap struct {
	match  func(request []byte) bool
	sprung chan struct{}
}

// NewProxy is [StartProxy] for a test.
func NewProxy(t testing.TB, dsn string) *Proxy {
	t.Helper()
	p, err := StartProxy(dsn)
	return adopt(t, p, err)
}

// StartProxy starts a proxy in front of dsn, which is any URL with a host and port.
func StartProxy(dsn string) (*Proxy, error) {
	target, err := url.Parse(dsn)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address("0"))
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target.Host, links: map[*link]struct{}{}}
	p.dsn = withHost(*target, p.Addr())
	p.thawed = sync.NewCond(&p.mu)
	p.running.Go(p.accept)
	return p, nil
}

// Addr is the proxy's host:port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// DSN is the original DSN with the proxy as its host.
func (p *Proxy) DSN() string { return p.dsn }

// Cut closes every open connection. New ones still work.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.cutLocked()
	}
}

// Refuse closes new connections at once, until Resume. Follow it with Cut for an outage.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = true
}

// Stall makes open and new connections silent until Resume: neither end
// receives anything, not even that the other has closed.
func (p *Proxy) Stall() {
	p.mu.Lock()
	p.stalling = true
	p.mu.Unlock()
	p.StallOpen()
}

// StallOpen is Stall for the open connections only, as when a firewall forgets them.
func (p *Proxy) StallOpen() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.stalled = true
	}
}

// Resume undoes Refuse, Stall and StallOpen. What was held up is delivered.
func (p *Proxy) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing, p.stalling = false, false
	for l := range p.links {
		l.stalled = false
	}
	p.thawed.Broadcast()
}

// Delay holds all bytes for oneWay in each direction, without limiting throughput.
func (p *Proxy) Delay(oneWay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = oneWay
}

// Retarget sends new connections to another host:port. Follow it with Cut for a failover.
func (p *Proxy) Retarget(addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = addr
}

// CutBeforeReply loses one reply. The next write of a client that satisfies
// match is forwarded, the server's answer is dropped, that connection is cut,
// and the returned channel is closed.
//
// match sees one read at a time, under the proxy's lock, so it may keep state
// but must not call the proxy. A client that prepares statements sends their
// text before it runs them, and only once: match an argument instead.
func (p *Proxy) CutBeforeReply(match func(request []byte) bool) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trap = &trap{match: match, sprung: make(chan struct{})}
	return p.trap.sprung
}

// Close cuts every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() error {
	err := p.listener.Close()
	p.Refuse()
	p.Cut()
	p.running.Wait()
	return err
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() {
			defer client.Close()
			if l := p.connect(client); l != nil {
				l.run()
			}
		})
	}
}

// connect returns nil if the proxy or the server refuses. It dials under the
// lock, which is instant on loopback, so that no connection slips past a fault.
func (p *Proxy) connect(client net.Conn) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing {
		return nil
	}
	server, err := net.DialTimeout("tcp", p.target, patience)
	if err != nil {
		return nil
	}
	l := &link{proxy: p, client: client, server: server, stalled: p.stalling}
	p.links[l] = struct{}{}
	return l
}
