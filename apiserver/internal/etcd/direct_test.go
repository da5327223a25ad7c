package etcd

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/lease"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
)

// Without raftGate this deadlocks.
func TestDirectWritesLoseNothingBesideRaft(t *testing.T) {
	const writers, rounds = 4, 300
	ctx := t.Context()
	server, err := Start(ctx, t.TempDir(), zap.NewNop())
	require.NoError(t, err)
	defer server.Stop()
	direct, err := server.DirectClient()
	require.NoError(t, err)
	overGRPC, err := server.GRPCClient()
	require.NoError(t, err)
	defer func() { assert.NoError(t, overGRPC.Close()) }()

	increment := func(opts kubernetes.PutOptions) error {
		for {
			current, err := direct.Kubernetes.Get(ctx, "counter", kubernetes.GetOptions{})
			if err != nil {
				return err
			}
			var count, revision int64
			if current.KV != nil {
				count, revision = current.KV.Version, current.KV.ModRevision
			}
			put, err := direct.Kubernetes.OptimisticPut(ctx, "counter", strconv.AppendInt(nil, count+1, 10), revision, opts)
			if err != nil || put.Succeeded {
				return err
			}
		}
	}
	var group errgroup.Group
	for i := range writers {
		granter := []*kubernetes.Client{direct, overGRPC}[i%2]
		group.Go(func() error {
			for range rounds {
				granted, err := granter.Grant(ctx, 3600)
				if err != nil {
					return err
				}
				if err := increment(kubernetes.PutOptions{LeaseID: granted.ID}); err != nil {
					return err
				}
			}
			return nil
		})
		group.Go(func() error {
			for range rounds * 10 {
				if err := increment(kubernetes.PutOptions{}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())

	final, err := overGRPC.Kubernetes.Get(ctx, "counter", kubernetes.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, strconv.Itoa(writers*rounds*11), string(final.KV.Value))
}

// Watchers hear of a write before it ends, and what they read next must not be older.
func TestAReadWaitsForTheWriteInProgress(t *testing.T) {
	ctx := t.Context()
	server, err := Start(ctx, t.TempDir(), zap.NewNop())
	require.NoError(t, err)
	defer server.Stop()
	direct, err := server.DirectClient()
	require.NoError(t, err)

	for key, revisionRead := range map[string]func(key string) (int64, error){
		"get": func(key string) (int64, error) {
			response, err := direct.Kubernetes.Get(ctx, key, kubernetes.GetOptions{})
			return response.Revision, err
		},
		"list": func(key string) (int64, error) {
			response, err := direct.Kubernetes.List(ctx, key, kubernetes.ListOptions{})
			return response.Revision, err
		},
	} {
		write := server.etcd.Server.KV().Write(traceutil.TODO())
		written := write.Put([]byte(key), nil, lease.NoLease)
		time.AfterFunc(100*time.Millisecond, write.End)
		read, err := revisionRead(key)
		require.NoError(t, err)
		assert.Equal(t, written, read, key)
	}
}
