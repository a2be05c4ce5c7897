package egress

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/lidgate/lidgate/internal/action"
)

// maxNames bounds the names that one run may look up.
const maxNames = 1 << 16

// stubBase is the start of 127.128.0.0/9.
const stubBase = 127<<24 | 128<<16

func stubRange() netip.Prefix { return netip.PrefixFrom(stubAddress(-1), 9) }

func stubAddress(index int) netip.Addr {
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], uint32(stubBase+1+index))
	return netip.AddrFrom4(raw)
}

// names gives each name an address of its own, so that a connection tells which name it is for.
// Nothing is looked up here: a query can carry no data out.
type names struct {
	mu    sync.Mutex
	index map[string]int
	list  []string
}

func (n *names) address(host string) (netip.Addr, bool) {
	if host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	i, seen := n.index[host]
	if !seen {
		if i = len(n.list); i == maxNames {
			return netip.Addr{}, false
		}
		if n.index == nil {
			n.index = map[string]int{}
		}
		n.index[host], n.list = i, append(n.list, host)
	}
	return stubAddress(i), true
}

// host returns the canonical host that an address stands for. It is unknown if it lies in the
// stub's range but was never handed out.
func (n *names) host(address netip.Addr) (host string, known bool) {
	if address.IsUnspecified() || action.IsLocalhost(address.String()) {
		return "localhost", true
	}
	if !stubRange().Contains(address) {
		return address.String(), true
	}
	i := int(binary.BigEndian.Uint32(address.AsSlice())) - stubBase - 1
	n.mu.Lock()
	defer n.mu.Unlock()
	if i < 0 || i >= len(n.list) {
		return address.String(), false
	}
	return n.list[i], true
}

// answer returns the reply to a DNS message, or nil if it is no query.
func (n *names) answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, Authoritative: true,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	if question, err := parser.Question(); err != nil || header.OpCode != 0 {
		reply.RCode = dnsmessage.RCodeFormatError
	} else {
		reply.Questions = []dnsmessage.Question{question}
		reply.Answers, reply.RCode = n.records(question)
	}
	packed, _ := reply.Pack() // nil for a name that cannot be written back
	return packed
}

func (n *names) records(q dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	host, err := action.CanonicalHost(q.Name.String())
	if err != nil || strings.HasSuffix(host, ".in-addr.arpa") || strings.HasSuffix(host, ".ip6.arpa") {
		return nil, dnsmessage.RCodeNameError
	}
	if q.Type != dnsmessage.TypeA || q.Class != dnsmessage.ClassINET {
		return nil, dnsmessage.RCodeSuccess
	}
	address, ok := n.address(host)
	if !ok {
		return nil, dnsmessage.RCodeServerFailure
	}
	return []dnsmessage.Resource{{
		Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: 3600},
		Body:   &dnsmessage.AResource{A: address.As4()},
	}}, dnsmessage.RCodeSuccess
}

// ServeDNS answers queries until conn or the proxy closes.
func (p *Proxy) ServeDNS(conn net.PacketConn) {
	defer context.AfterFunc(p.ctx, func() { _ = conn.Close() })()
	query := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFrom(query)
		if err != nil {
			return
		}
		if reply := p.names.answer(query[:n]); reply != nil {
			_, _ = conn.WriteTo(reply, from) // the client asks again
		}
	}
}

// ServeDNSStream answers queries over TCP until l or the proxy closes.
func (p *Proxy) ServeDNSStream(l net.Listener) {
	p.accept(l, func(conn net.Conn) {
		for {
			_ = conn.SetDeadline(time.Now().Add(headTimeout))
			var size uint16
			if binary.Read(conn, binary.BigEndian, &size) != nil {
				return
			}
			query := make([]byte, size)
			if _, err := io.ReadFull(conn, query); err != nil {
				return
			}
			reply := p.names.answer(query)
			if reply == nil {
				return
			}
			if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
				return
			}
		}
	})
}
