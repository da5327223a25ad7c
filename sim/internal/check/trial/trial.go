// Package trial tries manifests on an embedded API server.
//
// What other objects depend on is stored first: definitions, namespaces, classes, parameters and policies.
// All the rest is a dry run, so it costs no write, and a webhook or an APIService never takes effect.
package trial

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/sim/internal/check/advice"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// Latest is the version of Kubernetes that manifests are checked against.
const Latest = "1.36"

// Input is an object to try.
type Input struct {
	manifest.Object
	// UnderTest marks the contents of a policy file, whose policies are expected to act on the other objects.
	UnderTest bool `json:",omitempty"`
}

// Job is the work of one server.
type Job struct {
	Inputs []Input
	// Release is the version to emulate, or empty for Latest. Gates that it does not have are left out.
	Release      string
	FeatureGates map[string]bool
	// KeepStored asks for Outcome.Stored.
	KeepStored bool
}

// Outcome is what became of the input at the same index.
type Outcome struct {
	// ID has the namespace that the object landed in.
	ID       string
	Findings []verdict.Finding `json:",omitempty"`
	Diffs    []verdict.Diff    `json:",omitempty"`
	// Stored is the object as the server would keep it, less what differs each time. It is empty if a policy changed it.
	Stored json.RawMessage `json:",omitempty"`
}

// entry is an input on its way through the trial. One goroutine at a time works on it.
type entry struct {
	Input
	Outcome
	resource resource
	served   bool
	// own is the attempt to create the object, and pod the attempt to create one of its pods.
	own, pod *attempt
}

func (e *entry) add(field string, severity verdict.Severity, rule verdict.Rule, message, fix string) {
	e.Findings = append(e.Findings, advice.On(e.Object, field, severity, rule, message, fix))
}

func (e *entry) groupKind() schema.GroupKind { return e.GroupVersionKind().GroupKind() }

type trial struct {
	job    Job
	server *apiserver.Server
	admin  *client
	// controllers holds a client for each controller that creates pods, by its name.
	controllers sync.Map
	entries     []*entry

	resources map[schema.GroupVersionKind]resource
	// kinds lists the keys of resources.
	kinds []schema.GroupVersionKind
	// custom holds the kinds that the input defines.
	custom   map[schema.GroupKind]bool
	policies []*policy
}

// Run starts a server in dir, and leaves it running for the end of the process to stop.
func Run(ctx context.Context, job Job, dir string, logger *zap.Logger) ([]Outcome, error) {
	t := &trial{job: job}
	for _, input := range job.Inputs {
		t.entries = append(t.entries, &entry{Input: input})
	}
	if err := t.start(ctx, dir, logger); err != nil {
		return nil, err
	}
	for _, stage := range []func(context.Context) error{t.discover, t.define, t.place, t.found, t.enact, t.tryAll, t.examinePolicies} {
		if err := stage(ctx); err != nil {
			return nil, err
		}
	}
	outcomes := make([]Outcome, len(t.entries))
	for i, e := range t.entries {
		e.ID = e.Object.ID()
		outcomes[i] = e.Outcome
	}
	return outcomes, nil
}

func (t *trial) release() string { return cmp.Or(t.job.Release, Latest) }

func (t *trial) start(ctx context.Context, dir string, logger *zap.Logger) (err error) {
	config := apiserver.Config{Dir: dir, Logger: logger, Shortcuts: true, EmulatedVersion: t.job.Release, FeatureGates: maps.Clone(t.job.FeatureGates)}
	for {
		t.server, err = apiserver.Start(ctx, config)
		refused, ok := errors.AsType[*apiserver.GateError](err)
		if !ok {
			break
		}
		if _, named := config.FeatureGates[refused.Gate]; !named || t.job.Release == "" {
			return source.Problems{{Position: source.Position{File: "--feature-gates"}, Cause: refused.Error(), Fix: "correct it, or leave it out"}}
		}
		delete(config.FeatureGates, refused.Gate)
	}
	if err != nil {
		return fmt.Errorf("starting Kubernetes %s: %w", t.release(), err)
	}
	t.admin, err = newClient(t.server, "fleetsim", user.SystemPrivilegedGroup)
	return err
}

// each does the work on all cores.
func each[T any](ctx context.Context, items []T, work func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	next := make(chan T, len(items))
	for _, item := range items {
		next <- item
	}
	close(next)
	for range min(len(items), 2*runtime.GOMAXPROCS(0)) {
		group.Go(func() error {
			for item := range next {
				if err := cmp.Or(ctx.Err(), work(ctx, item)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (t *trial) selected(keep func(*entry) bool) (entries []*entry) {
	for _, e := range t.entries {
		if keep(e) {
			entries = append(entries, e)
		}
	}
	return entries
}
