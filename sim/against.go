package sim

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/metrics"
	"github.com/fleetsim/fleetsim/sim/internal/remote"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Against names a control plane with KWOK on which to replay, in place of the embedded one.
type Against struct {
	// Kubeconfig is a file whose current context is the cluster. There is no default.
	Kubeconfig string
	// AllowRealNodes accepts a cluster that has nodes other than KWOK's. The scenario's pods stay off them.
	AllowRealNodes bool
	// QuietPeriod is how long nothing must change for the cluster to count as settled. Zero means 11 s.
	QuietPeriod time.Duration
	// Keep leaves what the run created on the cluster.
	Keep bool
}

// open finds the mistakes that need no connection, and returns the kubeconfig. It is nil for the embedded cluster.
func (a *Against) open(s *scenario.Scenario, repeat int) ([]byte, error) {
	switch {
	case a == nil:
		return nil, nil
	case a.Kubeconfig == "":
		return nil, badInput("--against", "no kubeconfig is named, and there is no default", "give the path of one")
	case a.QuietPeriod < 0 || a.QuietPeriod > time.Hour:
		return nil, badInput("--quiet-period", a.QuietPeriod.String()+" is out of range", "give a duration of up to an hour, such as 30s")
	case a.Keep && repeat > 1:
		return nil, badInput("--keep", "a second run would find the objects of the first", "leave out --keep or --repeat")
	}
	if err := remote.Check(s); err != nil {
		return nil, err
	}
	return remote.ReadKubeconfig(a.Kubeconfig)
}

// replayAgainst cleans up from this process, so that it does so even after a worker that crashed or was killed.
func (s *series) replayAgainst(ctx context.Context, label string, into *run) error {
	if s.serve != nil {
		return badInput("--against", "only the embedded cluster can be kept up", "run the scenario with --keep")
	}
	against := s.options.Against
	target := remote.NewTarget(s.kubeconfig, cmp.Or(against.QuietPeriod, remote.DefaultQuiet))
	adapted, err := target.Survey(ctx, s.scenario, against.AllowRealNodes)
	if err != nil {
		return err
	}
	there := &series{scenario: adapted, suite: s.suite, options: s.options, target: target}
	err = there.replay(ctx, label, into)
	left := "objects labelled " + target.Selector() + " were kept on the cluster"
	if !against.Keep {
		progress := startProgress(label, s.options)
		progress.Note(event.Record{Stage: &event.Stage{Doing: "removing the objects labelled " + target.Selector()}}, result.Pods{})
		s.uncleaned = target.Remove(context.WithoutCancel(ctx))
		progress.Stop()
		if s.uncleaned == nil {
			return err
		}
		left = s.uncleaned.Error()
	}
	if err != nil {
		return errors.Join(err, errors.New(left))
	}
	into.result.Findings = append(into.result.Findings, result.Finding{Kind: "leftBehind", Message: left})
	return nil
}

// onTarget takes back what the configuration claims of the embedded cluster, if there is a target.
func onTarget(config metrics.Config, target *remote.Target) metrics.Config {
	if target == nil {
		return config
	}
	config.External = true
	e := &config.Environment
	e.Kubernetes, e.EmulatedVersion, e.SchedulerProfile, e.ClientLimits = cmp.Or(target.Version, unknown), unknown, result.External, unknown
	return config
}
