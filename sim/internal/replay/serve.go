package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/fleetsim/fleetsim/sim/internal/census"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

// The paths that a served cluster adds to the API server's.
const (
	// StatusPath gives a result.Status.
	StatusPath = "/fleetsim/status"
	// SettledPath gives a Settlement, as soon as the control plane is idle.
	SettledPath = "/fleetsim/settled"
)

// statusExplainLimit keeps a status prompt. Pods not explained by then get the cause timeout.
const statusExplainLimit = 10 * time.Second

// serve plays the timeline with outside clients let in, until it is stopped.
func (p *realPlayer) serve() error {
	c := p.cluster
	if err := p.applyPodMakers(p.ctx); err != nil {
		return err
	}
	if err := p.catchUp(p.ctx); err != nil {
		return err
	}
	c.Ledger.Tolerate(func(err error) {
		// The observer may be the caller, with its lock held.
		go c.Observer.Find("componentError", err.Error())
	})
	p.agenda = newAgenda(p.timeline, c.Clock.Elapsed())
	// The first client must not find the cluster idle ahead of what is due at time zero.
	now := c.Clock.Elapsed()
	actions, checks := p.agenda.takeEvents(now)
	for _, action := range actions {
		p.fail(p.act(p.ctx, action))
	}
	if len(actions) > 0 {
		p.fail(p.catchUp(p.ctx))
	}
	p.submit(p.agenda.takeArrivals(now))
	for _, check := range checks {
		p.keepOpen(p.events.then(func() error { return p.checkSettled(check) }))
	}
	p.keepOpen(p.dispatch)
	p.startCalls()

	if err := p.serveEndpoints(); err != nil {
		return err
	}
	c.Server.Handle(StatusPath, answer(p.status))
	c.Server.Handle(SettledPath, answer(p.settled))
	admin := c.Server.NetworkConfig("fleetsim:user", user.SystemPrivilegedGroup)
	p.served = true
	p.emit(event.Record{Serving: &event.Serving{Host: admin.Host, Token: admin.BearerToken, CA: admin.CAData}})
	return c.Ledger.WaitUntil(p.ctx, func() string {
		p.awaited()
		return "a request to stop"
	})
}

func answer[T any](ask func(context.Context) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		reply, err := ask(request.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply) // It fails only if the client has gone.
	}
}

// Settlement is the answer at SettledPath.
type Settlement struct {
	// Busy is empty if the cluster settled.
	Busy string `json:"busy"`
}

// settled gives up well before the server's limit on a request, and says what is still busy.
func (r *run) settled(ctx context.Context) (Settlement, error) {
	bounded, cancel := context.WithTimeout(ctx, catchUpLimit)
	defer cancel()
	if r.cluster.Ledger.Wait(bounded) != nil {
		return Settlement{Busy: cmp.Or(r.cluster.Ledger.Busy(), "work keeps arriving")}, nil //nolint:nilerr // Being busy is an answer.
	}
	return Settlement{}, r.cluster.Server.AwaitAdmission(ctx)
}

func (r *run) status(ctx context.Context) (result.Status, error) {
	view, err := r.cluster.Scheduler.Inspect()
	if err != nil {
		return result.Status{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, statusExplainLimit)
	defer cancel()
	backlog, err := r.backlog(bounded)
	status := result.Status{
		Scenario: r.Scenario.Name, UpSeconds: r.cluster.Clock.Elapsed().Seconds(), Causes: []result.Pending{},
		Nodes: census.Take(census.Cluster{Nodes: view.Nodes, Placed: view.Placed, Slices: view.Slices, Claims: view.Claims}),
	}
	for _, pod := range view.Placed {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			status.Running++
		}
	}
	for _, group := range backlog.Groups {
		status.Pending += group.Count
		status.Causes = append(status.Causes, result.Pending(group))
	}
	return status, err
}
