package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/result"
)

// statusRows is how many rows of each table a status shows.
const statusRows = 24

// Status writes a running cluster's state for a terminal. Many nodes are added up by pool.
func Status(w io.Writer, s *result.Status) error {
	var whole nodeGroup
	for _, node := range s.Nodes {
		whole.add(node)
	}
	p := &page{
		title: fmt.Sprintf("%s: up for %s", s.Scenario, Seconds(s.UpSeconds)),
		subtitle: fmt.Sprintf("%s, %s of %s in use, %s running, %s pending",
			Plural(whole.nodes, "node"), Number(whole.inUse), Plural(whole.cards, "card"), Plural(s.Running, "pod"), integer(s.Pending)),
		tables: []table{cardsInUse(s), taints(s), pending(&result.Result{Pending: s.Causes})},
	}
	for i := range p.tables {
		p.tables[i].brief = statusRows
	}
	var b strings.Builder
	if err := p.writeText(&b); err != nil {
		return err
	}
	// A status has no verdict to set apart.
	_, err := fmt.Fprintln(w, strings.TrimSpace(b.String()))
	return err
}

// nodeGroup is one row of a status: a node, or a pool's nodes of one model.
type nodeGroup struct {
	name, model                         string
	nodes, ready, cordoned, cards, pods int
	inUse                               float64
	held                                map[string]int
}

func (g *nodeGroup) add(node result.NodeStatus) {
	count := func(holds bool, n *int) {
		if holds {
			*n++
		}
	}
	count(node.Name != "", &g.nodes)
	count(node.Ready, &g.ready)
	count(node.Cordoned, &g.cordoned)
	g.cards, g.pods, g.inUse = g.cards+node.Cards, g.pods+node.Pods, g.inUse+node.CardsInUse
	if g.held == nil {
		g.held = map[string]int{}
	}
	for _, use := range node.InUse {
		switch {
		case use.Profile != "":
			g.held[use.Profile]++
		case use.Cards < 1:
			g.held["share"]++
		default:
			g.held["whole"] += int(use.Cards)
		}
	}
}

func (g *nodeGroup) state() string {
	state := fmt.Sprintf("%d of %d Ready", g.ready, g.nodes)
	switch {
	case g.nodes == 0:
		return ""
	case g.nodes > 1 && g.cordoned > 0:
		return fmt.Sprintf("%s, %d cordoned", state, g.cordoned)
	case g.nodes == 1 && g.ready == 1:
		state = "Ready"
	case g.nodes == 1:
		state = "NotReady"
	}
	if g.cordoned > 0 {
		state += ", cordoned"
	}
	return state
}

func cardsInUse(s *result.Status) table {
	t := table{header: []string{"Node", "State", "Model", "Pods", "Cards in use", "Held as"}}
	byPool := len(s.Nodes) > statusRows
	if byPool {
		t.header[0] = "Pool"
	}
	var groups []*nodeGroup
	for _, node := range s.Nodes {
		name := node.Name
		if byPool {
			name = node.Pool
		}
		i := slices.IndexFunc(groups, func(g *nodeGroup) bool { return g.name == name && g.model == node.Model })
		if i < 0 {
			i, groups = len(groups), append(groups, &nodeGroup{name: name, model: node.Model})
		}
		groups[i].add(node)
	}
	for _, g := range groups {
		var held []string
		for _, kind := range slices.Sorted(maps.Keys(g.held)) {
			held = append(held, integer(g.held[kind])+" x "+kind)
		}
		t.add(cmp.Or(g.name, "(none)"), g.state(), g.model, integer(g.pods), Number(g.inUse)+" of "+integer(g.cards), strings.Join(held, ", "))
	}
	return t
}

func taints(s *result.Status) table {
	t := table{header: []string{"Tainted", "Taint", "On"}}
	for _, node := range s.Nodes {
		name := cmp.Or(node.Name, "(none)")
		for _, taint := range node.Taints {
			t.add(name, taint, "the node")
		}
		for _, taint := range node.DeviceTaints {
			t.add(name, taint.Taint, strings.Join(taint.Cards, ", "))
		}
	}
	return t
}
