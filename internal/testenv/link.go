package testenv

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// replyGap is the silence that ends a dropped reply. A server may send the
// start of a long reply before it commits, so the first bytes prove nothing.
const replyGap = 100 * time.Millisecond

// A link is one connection through a proxy, whose lock guards stalled and trap.
type link struct {
	proxy          *Proxy
	client, server net.Conn
	stalled        bool
	trap           *trap // set once the link has carried the request that it waited for
}

// A packet is bytes on their way, and when they may arrive.
type packet struct {
	data []byte
	due  time.Time
}

func (l *link) run() {
	var directions sync.WaitGroup
	for from, to := range map[net.Conn]net.Conn{l.client: l.server, l.server: l.client} {
		wire := make(chan packet, 4096)
		directions.Go(func() { l.receive(from, wire) })
		directions.Go(func() { l.deliver(wire, to) })
	}
	directions.Wait()
	if l.trap != nil {
		close(l.trap.sprung)
	}
}

func (l *link) receive(from net.Conn, wire chan<- packet) {
	defer close(wire)
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		l.waitWhileStalled()
		if due, lost := l.inspect(from, buffer[:n]); !lost {
			wire <- packet{bytes.Clone(buffer[:n]), due}
		} else if from.SetReadDeadline(time.Now().Add(replyGap)) != nil {
			return
		}
	}
}

// inspect decides the fate of bytes that have just been read.
func (l *link) inspect(from net.Conn, data []byte) (due time.Time, lost bool) {
	p := l.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	if from == l.client && l.trap == nil && p.trap != nil && p.trap.match(data) {
		l.trap, p.trap = p.trap, nil
	}
	return time.Now().Add(p.delay), from == l.server && l.trap != nil
}

func (l *link) deliver(wire <-chan packet, to net.Conn) {
	for packet := range wire {
		time.Sleep(time.Until(packet.due))
		l.waitWhileStalled()
		// If the peer is gone, the other direction finds out and cuts the link.
		_, _ = to.Write(packet.data)
	}
	l.waitWhileStalled()
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	l.cutLocked()
}

func (l *link) waitWhileStalled() {
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	for l.stalled {
		l.proxy.thawed.Wait()
	}
}

func (l *link) cutLocked() {
	l.client.Close()
	l.server.Close()
	l.stalled = false
	delete(l.proxy.links, l)
	l.proxy.thawed.Broadcast()
}
