package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapio"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/worker"
)

const reader = "fleetsim:reader"

// PeerJob is a second API server. A run starts a worker of its own with the task {"Peer": PeerJob}, which that
// worker's handler must pass to ServePeer.
type PeerJob struct {
	Pair            apiserver.Pair
	EmulatedVersion string
	FeatureGates    map[string]bool
	SignerSocket    string
}

// ServePeer announces the server once it is ready, and runs it until ctx ends.
func ServePeer(ctx context.Context, job PeerJob, a worker.Assignment, emit event.Sink) error {
	server, err := apiserver.Start(ctx, apiserver.Config{
		Dir: a.Dir, Logger: a.Logger, Pair: &job.Pair, EmulatedVersion: job.EmulatedVersion, FeatureGates: job.FeatureGates, SignerSocket: job.SignerSocket,
	})
	if err != nil {
		return err
	}
	if err := server.AwaitPeer(ctx); err != nil {
		return err
	}
	access := server.NetworkConfig(reader, user.SystemPrivilegedGroup)
	emit(event.Record{Serving: &event.Serving{Host: access.Host, Token: access.BearerToken, CA: access.CAData}})
	<-ctx.Done()
	return nil
}

// pair is nil for a cluster with one API server.
func (r *run) pair() *apiserver.Pair {
	if r.Scenario.Cluster.Peer == nil {
		return nil
	}
	return &apiserver.Pair{Dir: r.Dir, Proxy: r.Scenario.Cluster.Peer.Proxy}
}

// startPeer returns once each server knows the other, so that no 404 is due to the start.
func (r *run) startPeer(ctx context.Context) error {
	if r.Scenario.Cluster.Peer == nil {
		return nil
	}
	r.stage("starting the second API server")
	settings := r.Scenario.Cluster
	job := PeerJob{Pair: *r.pair(), EmulatedVersion: settings.Peer.EmulatedVersion, FeatureGates: settings.PeerGates(), SignerSocket: r.signerSocket()}
	job.Pair.Second = true
	task, err := json.Marshal(struct{ Peer PeerJob }{job})
	if err != nil {
		return err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	ready, ended := make(chan *event.Serving, 1), make(chan struct{})
	var failure error
	observer := worker.Observer{Abort: life.Done(), Record: func(record event.Record, _ []byte) error {
		ready <- record.Serving
		return nil
	}}
	if r.Logger.Core().Enabled(zap.InfoLevel) {
		observer.Log = &zapio.Writer{Log: r.Logger.Named("peer")}
	}
	go func() {
		defer close(ended)
		failure = fmt.Errorf("the second API server: %w", cmp.Or(worker.Run(life, worker.Job{Task: task}, observer), errors.New("it stopped")))
		if life.Err() == nil {
			r.cluster.Ledger.Fail(failure)
		}
	}()
	r.stopPeer = func() {
		stop()
		<-ended
	}
	select {
	case r.peer = <-ready:
		return r.cluster.Server.AwaitPeer(ctx)
	case <-ended:
		return failure
	case <-ctx.Done():
		return ctx.Err()
	}
}

// backend is one API server, as a client behind a load balancer meets it.
type backend struct {
	version string
	client  rest.Interface
}

func (r *run) backends() ([]backend, error) {
	settings, first := r.Scenario.Cluster, r.cluster.Server.NetworkConfig(reader, user.SystemPrivilegedGroup)
	first.WarningHandler = rest.NoWarnings{}
	versions, configs := []string{settings.EmulatedVersion}, []*rest.Config{first}
	if r.peer != nil {
		second := rest.CopyConfig(first)
		second.Host, second.BearerToken, second.CAData = r.peer.Host, r.peer.Token, r.peer.CA
		versions, configs = append(versions, settings.Peer.EmulatedVersion), append(configs, second)
	}
	var backends []backend
	for i, config := range configs {
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return nil, err
		}
		backends = append(backends, backend{versions[i], client.CoreV1().RESTClient()})
	}
	return backends, nil
}

func (p *realPlayer) sendReads() error {
	backends, err := p.backends()
	if err != nil {
		return err
	}
	reads := p.Scenario.Reads
	return p.pace(reads.Calls, func(i int, due time.Time) {
		to, path := backends[i%len(backends)], reads.Paths[i/len(backends)%len(reads.Paths)]
		read := event.Read{Server: to.version, Path: path}
		// A retry would hide what the client was told.
		err := to.client.Get().AbsPath(path).MaxRetries(0).Do(p.ctx).StatusCode(&read.Status).Error()
		// client-go gives the status only in the error if the answer is plain text, as it is for an unknown API group.
		if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
			read.Status = int(refusal.Status().Code)
		}
		if read.Duration = time.Since(due); p.ctx.Err() != nil {
			return
		}
		if read.Status == http.StatusNotFound {
			p.cluster.Observer.Find("readError", fmt.Sprintf("the API server at %s answered 404 for %s", to.version, path))
		} else if err != nil {
			p.cluster.Observer.Find("readError", fmt.Sprintf("the API server at %s failed a read of %s: %v", to.version, path, err))
		}
		p.cluster.Observer.Emit(event.Record{Read: &read})
	})
}
