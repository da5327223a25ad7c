package scenario

import (
	"path/filepath"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Signer signs service account tokens outside the API server.
type Signer struct {
	source.Position
	// Socket is the user's own signer. If it is empty the built-in one serves, with Delay added to each signature.
	Socket string
	Delay  time.Duration
}

// Calls is a paced series of requests, from time zero.
type Calls struct {
	Count int
	Gap   time.Duration
}

// KeyRotation gives the built-in signer a new key.
type KeyRotation struct {
	// DropOld stops publishing the earlier keys, so that their tokens no longer verify.
	DropOld bool
}

// RotateKey is the action on the built-in signer.
const RotateKey EventKind = "rotateKey"

const maxCalls = 100_000

var externalSigner = feature{"ExternalServiceAccountTokenSigner", "1.33", "1.34"}

func (p *parser) signer(v *source.Value) *Signer {
	if !p.Mapping(v, "the signer", keysIn[signerForm]()...) {
		return nil
	}
	signer := &Signer{Position: v.Position}
	signer.Delay, _ = p.Duration(v.Get("delay"))
	if socket := v.Get("socket"); socket != nil {
		// gRPC would read the start of a relative path as a scheme, if it had a colon.
		path, err := filepath.Abs(p.path(socket))
		p.Merge(socket.Position, err)
		signer.Position, signer.Socket = socket.Position, path
		if delay := v.Get("delay"); delay != nil {
			p.Add(delay.Position, "delay is for the built-in signer, and socket names your own", "keep one of them")
		}
	}
	return signer
}

func (p *parser) tokens(v *source.Value) *Calls {
	if !p.Mapping(v, "tokens", keysIn[callsForm]()...) {
		return nil
	}
	p.needRealClock(v.Position, "the latency of tokens")
	return p.calls(v)
}

// calls reads the count and arrival of a mapping.
func (p *parser) calls(v *source.Value) *Calls {
	calls := &Calls{Count: p.count(p.Require(v, v.Key, "count", "500"), 1, maxCalls)}
	rate := p.Require(v, v.Key, "arrival", "{rate: 50/s}")
	switch arrival := p.arrival(rate); {
	case arrival == nil:
	case arrival.Poisson:
		p.Add(rate.Position, "these requests are evenly paced", "write rate in place of poisson")
	case arrival.Per/time.Duration(arrival.Pods) > MaxTime/time.Duration(calls.Count):
		p.Add(rate.Position, "these requests would take more than 100 years", "raise the rate")
	default:
		calls.Gap = arrival.Per / time.Duration(arrival.Pods)
	}
	return calls
}

func (p *parser) keyRotation(v *source.Value) *KeyRotation {
	p.Mapping(v, v.Key, keysIn[rotationForm]()...)
	if signer := p.s.Cluster.Signer; signer == nil || signer.Socket != "" {
		p.Add(v.Position, "only the built-in signer's key can be rotated", "set cluster.signer to {}, or rotate your own signer's key yourself during the run")
	}
	return &KeyRotation{DropOld: source.Choice(&p.Reader, v.Get("oldKeys"), "keep", oldKeyChoices...) == "drop"}
}
