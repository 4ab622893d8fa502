package server

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/waypost-mesh/waypost/internal/dns/wire"
)

const (
	// tcpIdle is how long a connection may take to send a query or take a reply.
	tcpIdle = 10 * time.Second
	// tcpGrace is how long an accepted connection may still send queries once
	// the server is stopping.
	tcpGrace = 250 * time.Millisecond
	// maxConns bounds a listener's connections. More wait in the kernel's queue.
	maxConns = 1024
	// maxPipelined bounds the unanswered queries of one connection.
	maxPipelined = 16
	// acceptRetry is the pause after running out of descriptors or memory.
	acceptRetry = 50 * time.Millisecond
)

func (s *Server) serveTCP(ctx context.Context, l *net.TCPListener) error {
	var conns sync.WaitGroup
	defer conns.Wait()
	defer context.AfterFunc(ctx, func() { _ = l.SetDeadline(time.Now()) })()

	slots := make(chan struct{}, maxConns)
	for ctx.Err() == nil {
		slots <- struct{}{}
		conn, err := l.AcceptTCP()
		if err == nil {
			conns.Go(func() {
				s.serveConn(ctx, &tcpConn{TCPConn: conn})
				<-slots
			})
			continue
		}
		<-slots
		if errors.Is(err, net.ErrClosed) {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(acceptRetry):
		}
	}
	return nil
}

// serveConn answers a connection's queries as they become ready, not in order
// (RFC 7766, section 6.2.1.1), so that a slow name holds up no other.
func (s *Server) serveConn(ctx context.Context, conn *tcpConn) {
	defer conn.Close()
	client := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
	if !s.Allow(client) {
		return
	}
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer context.AfterFunc(ctx, conn.drain)()

	slots := make(chan struct{}, maxPipelined)
	q, reply := &wire.Query{TCP: true}, new(wire.Reply)
	for {
		packet, err := conn.read()
		if err != nil || !q.Parse(packet) {
			return
		}
		if s.answer(client, q, reply) {
			conn.write(reply.Finish())
			continue
		}
		slow := new(*q)
		slots <- struct{}{}
		waiting.Go(func() {
			conn.write(s.resolve(ctx, slow))
			<-slots
		})
	}
}

// tcpConn frames messages (RFC 1035, section 4.2.2).
type tcpConn struct {
	*net.TCPConn
	writing sync.Mutex

	mu       sync.Mutex // guards draining and the read deadline
	draining bool
}

func (c *tcpConn) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draining = true
	_ = c.SetReadDeadline(time.Now().Add(tcpGrace))
}

func (c *tcpConn) read() ([]byte, error) {
	c.mu.Lock()
	if !c.draining {
		_ = c.SetReadDeadline(time.Now().Add(tcpIdle))
	}
	c.mu.Unlock()

	var prefix [2]byte
	if _, err := io.ReadFull(c, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint16(prefix[:])
	if size > wire.MaxUDP {
		return nil, errors.New("message is too large for a query")
	}
	packet := make([]byte, size)
	_, err := io.ReadFull(c, packet)
	return packet, err
}

// write closes the connection if it fails, since the framing is then lost.
func (c *tcpConn) write(packet []byte) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = c.SetWriteDeadline(time.Now().Add(tcpIdle))
	frame := net.Buffers{binary.BigEndian.AppendUint16(nil, uint16(len(packet))), packet}
	if _, err := frame.WriteTo(c.TCPConn); err != nil {
		c.Close()
	}
}
