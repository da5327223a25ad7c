package nodes

import (
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// podIPs hands out the addresses of 10.128.0.0/9, clear of the usual service range. The zero value is ready.
type podIPs struct {
	mu    sync.Mutex
	last  netip.Addr
	freed []string
}

func (p *podIPs) take() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.freed); n > 0 {
		ip := p.freed[n-1]
		p.freed = p.freed[:n-1]
		return ip
	}
	if !p.last.IsValid() {
		p.last = netip.MustParseAddr("10.128.0.0")
	}
	p.last = p.last.Next()
	return p.last.String()
}

func (p *podIPs) release(ip string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ip != "" {
		p.freed = append(p.freed, ip)
	}
}

func hostIP(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			return ip.String()
		}
	}
	return ""
}
