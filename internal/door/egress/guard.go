package egress

import (
	"net/netip"
	"sync"
)

type addressClass struct {
	prefix netip.Prefix
	name   string
}

// reserved lists the ranges that are not the public internet and that netip has no test for.
var reserved = sync.OnceValue(func() (classes []addressClass) {
	for _, r := range [][2]string{
		{"0.0.0.0/8", "unspecified"},
		{"100.64.0.0/10", "private"},    // carriers, Tailscale, and Alibaba Cloud's metadata
		{"168.63.129.16/32", "private"}, // Azure's host agent
		{"192.0.0.0/24", "reserved"},
		{"198.18.0.0/15", "reserved"},
		{"240.0.0.0/4", "reserved"},
		{"::/96", "reserved"},           // the old way to embed IPv4
		{"::ffff:0:0:0/96", "reserved"}, // stateless translation
		{"64:ff9b:1::/48", "private"},   // local translation
		{"100::/64", "reserved"},
		{"2001::/32", "reserved"}, // Teredo
		{"fec0::/10", "private"},
	} {
		classes = append(classes, addressClass{netip.MustParsePrefix(r[0]), r[1]})
	}
	return classes
})

// classOf names the kind of an address that is not public, and returns "" for a public one.
func classOf(address netip.Addr) string {
	address = address.Unmap().WithZone("")
	switch raw := address.As16(); {
	case address.IsLoopback():
		return "loopback"
	case address.IsPrivate():
		return "private"
	case address.IsLinkLocalUnicast():
		return "link-local"
	case address.IsMulticast():
		return "multicast"
	case [12]byte(raw[:]) == [12]byte{0, 0x64, 0xff, 0x9b}: // NAT64
		return classOf(netip.AddrFrom4([4]byte(raw[12:])))
	case raw[0] == 0x20 && raw[1] == 0x02: // 6to4
		return classOf(netip.AddrFrom4([4]byte(raw[2:])))
	}
	for _, class := range reserved() {
		if class.prefix.Contains(address) {
			return class.name
		}
	}
	return ""
}
