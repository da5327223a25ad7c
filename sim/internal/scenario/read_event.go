package scenario

import "github.com/fleetsim/fleetsim/sim/internal/source"

// event adds the event to the scenario, unless it has a mistake.
func (p *parser) event(v *source.Value) {
	before := len(p.Problems)
	if !p.Mapping(v, "an event", keysIn[eventForm]()...) {
		return
	}
	p.oneOf(v, "the event", keysIn[momentForm]()...)
	event := Event{Position: v.Position, After: p.String(v.Get("after"))}
	event.At, _ = p.Duration(v.Get("at"))
	action := p.oneOf(v, "the event", keysIn[actionForm]()...)
	if action == nil {
		return
	}
	if action.Kind == source.List && len(action.Items) == 0 {
		p.Add(action.Position, action.Key+" is empty", "fill it in, or remove the event")
	}
	switch event.Kind = EventKind(action.Key); event.Kind {
	case TaintDevices:
		event.TaintDevices = p.deviceTaint(action)
	case UntaintDevices:
		event.UntaintDevices = p.deviceTaint(action)
	case FailNodes:
		event.FailNodes = p.nodeSet(action)
	case RecoverNodes:
		event.RecoverNodes = p.nodeSet(action)
	case DrainNodes:
		event.DrainNodes = p.nodeSet(action)
	case ScaleFleet:
		event.ScaleFleet = p.scale(action)
	case FailWebhook, RecoverWebhook:
		event.Webhook = p.webhookChange(action)
	case RotateKey:
		event.RotateKey = p.keyRotation(action)
	case Resize:
		event.Resize = p.newSize(action)
	case Apply:
		event.Apply = p.objects(action)
	case Delete:
		event.Delete = p.objects(action)
	case Expect:
		event.Expect = p.expectations(action)
	}
	if len(p.Problems) == before {
		p.s.Events, p.actionValues = append(p.s.Events, event), append(p.actionValues, action)
	}
}

func (p *parser) deviceTaint(v *source.Value) *DeviceTaint {
	if !p.Mapping(v, v.Key, keysIn[deviceTaintForm]()...) {
		return nil
	}
	p.oneOf(v, v.Key, "node", "pool")
	taint := &DeviceTaint{
		Node:   p.String(v.Get("node")),
		Pool:   p.String(v.Get("pool")),
		Effect: p.deviceEffect(v.Get("effect"), ""),
		As:     source.Choice(&p.Reader, v.Get("as"), "", taintForms...),
	}
	taint.Key, taint.Value = p.taint(v)
	if card := v.Get("gpu"); card != nil {
		taint.GPU = new(p.count(card, 0, MaxDevices))
	}
	if v.Key == string(TaintDevices) {
		p.Require(v, "the taint", "effect", "NoExecute")
		if taint.As == "" {
			taint.As = InSlice
		}
	}
	return taint
}

func (p *parser) nodeSet(v *source.Value) *NodeSet {
	if !p.Mapping(v, v.Key, keysIn[nodeSetForm]()...) {
		return nil
	}
	p.oneOf(v, v.Key, "names", "pool")
	set := &NodeSet{Pool: p.String(v.Get("pool")), Count: int(p.Int(v.Get("count"), 0, 1, MaxNodes))}
	names, seen := v.Get("names"), map[string]bool{}
	for _, item := range source.OneOrMore(names) {
		name := p.String(item)
		if seen[name] {
			p.Add(item.Position, "the node "+source.Quote(name)+" is listed twice", "keep one of them")
		}
		seen[name], set.Names = true, append(set.Names, name)
	}
	if names != nil && len(set.Names) == 0 {
		p.Add(names.Position, "names is empty", "list some nodes, or remove the event")
	}
	if names != nil && set.Count > 0 {
		p.Add(v.Get("count").Position, "count picks nodes from a pool, and these are picked by name", "remove count")
	}
	return set
}

func (p *parser) scale(v *source.Value) *Scale {
	if !p.Mapping(v, v.Key, keysIn[scaleForm]()...) {
		return nil
	}
	return &Scale{Pool: p.String(p.Require(v, v.Key, "pool", "NAME")), Count: p.count(p.Require(v, v.Key, "count", "10"), 0, MaxNodes)}
}
