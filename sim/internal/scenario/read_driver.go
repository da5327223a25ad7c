package scenario

import (
	"time"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Upstream gives up on a call to a driver, and on binding conditions, after these.
const (
	driverCallTimeout = 45 * time.Second
	bindingTimeout    = 10 * time.Minute
)

// driver needs the pool's cards.
func (p *parser) driver(v *source.Value, pool *Pool) {
	if !p.Mapping(v, "driver", keysIn[driverForm]()...) {
		return
	}
	under := func(key string, limit time.Duration, who string) time.Duration {
		d, _ := p.Duration(v.Get(key))
		if d >= limit {
			p.Add(v.Get(key).Position, key+" would never finish, because the "+who+" gives up after "+limit.String(), "give less than that")
		}
		return d
	}
	pool.Host.Driver = host.Driver{
		Prepare: under("prepare", driverCallTimeout, "kubelet"), Unprepare: under("unprepare", driverCallTimeout, "kubelet"),
		Attach: under("attach", bindingTimeout, "scheduler"), PrepareFailures: p.count(v.Get("prepareFailures"), 0, mostAttempts),
	}
	switch attaches := pool.Host.Driver.Attach > 0; {
	case pool.GPU != nil && pool.GPU.Mode == gpu.Plugin:
		p.Add(v.Position, "mode plugin has no DRA driver", "use mode: whole, or remove driver")
	case attaches && pool.GPU == nil:
		p.Add(v.Get("attach").Position, "the pool has no gpu to attach", "add gpu, or remove attach")
	case attaches:
		pool.GPU.Attached = true
	}
}
