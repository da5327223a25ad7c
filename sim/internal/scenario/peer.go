package scenario

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Peer is a second API server on the same etcd, at another version.
type Peer struct {
	source.Position
	EmulatedVersion string
	Proxy           bool
}

// Reads are GET requests. Each path in turn is sent to each API server in turn.
type Reads struct {
	Calls
	Paths []string
}

var versionProxy = feature{"UnknownVersionInteroperabilityProxy", "1.33", ""}

// PeerGates returns the peer's gates: only those that it needs, since the scenario's may not exist at its version.
func (c Cluster) PeerGates() map[string]bool {
	gates := map[string]bool{}
	if c.Peer.Proxy {
		gates[versionProxy.gate] = true
	}
	if c.Signer != nil {
		gates[externalSigner.gate] = true
	}
	return gates
}

// peer reads cluster.peer, once the rest of the cluster is known.
func (p *parser) peer(cluster *source.Value) {
	v := cluster.Get("peer")
	if !p.Mapping(v, "the peer", keysIn[peerForm]()...) {
		return
	}
	p.needRealClock(v.Position, "what a second API server does")
	version := p.Require(v, "the peer", "emulatedVersion", "1.35")
	if version != nil {
		version.Text = strings.TrimPrefix(version.Text, "v")
	}
	peer := &Peer{
		Position: v.Position, Proxy: p.Bool(v.Get("proxy"), true),
		EmulatedVersion: source.Choice(&p.Reader, version, "", emulatedVersions...),
	}
	if peer.EmulatedVersion == p.s.Cluster.EmulatedVersion {
		p.Add(version.Position, "both API servers would be at "+peer.EmulatedVersion, "give the peer another version than cluster.emulatedVersion")
	}
	if shortcuts := cluster.Get("shortcuts"); shortcuts != nil && p.s.Cluster.Shortcuts {
		p.Add(shortcuts.Position, "shortcuts need an API server that is etcd's only writer, and this cluster has a peer", "remove shortcuts, or set it to false")
	}
	p.s.Cluster.Peer, p.s.Cluster.Shortcuts = peer, false
}

func (p *parser) reads(v *source.Value) *Reads {
	const example = "/apis/resource.k8s.io/v1/deviceclasses"
	if !p.Mapping(v, "reads", keysIn[readsForm]()...) {
		return nil
	}
	p.needRealClock(v.Position, "the latency of reads")
	reads, paths := &Reads{Calls: *p.calls(v)}, p.Require(v, "reads", "paths", "["+example+"]")
	for _, item := range source.OneOrMore(paths) {
		path := p.String(item)
		if parsed, err := url.Parse(path); err != nil || parsed.Path != path || !strings.HasPrefix(path, "/") || strings.Contains(path, "/watch/") {
			p.Add(item.Position, fmt.Sprintf("%s is not a path to get or list", item.Describe()), "write one with no host and no query, such as "+example)
		}
		reads.Paths = append(reads.Paths, path)
	}
	if paths != nil && len(reads.Paths) == 0 {
		p.Add(paths.Position, "paths is empty", "list one such as "+example)
	}
	return reads
}
