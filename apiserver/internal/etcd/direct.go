package etcd

import (
	"context"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"google.golang.org/grpc"
)

// largeValueBytes is safely under etcd's request limit, which only the raft path enforces.
const largeValueBytes = 1 << 20

// directKV reads and writes single keys in etcd's multi-version store. With one member and no restart, raft
// has nothing to agree on or to recover.
type directKV struct {
	kubernetes.Interface // The path through raft.
	store                mvcc.KV
	gate                 *raftGate
}

// raftGate keeps direct writes apart from the two raft operations that count on being etcd's only writer. Grant,
// in go.etcd.io/etcd/server/v3/lease/lessor.go, takes two locks in the opposite order to a write, and would
// deadlock with one. Txn, in etcdserver/txn/txn.go there, compares before it locks.
type raftGate struct{ sync.RWMutex }

// alone runs the operation to its end, even if its caller gives up, with no direct write in progress.
func alone[T any](ctx context.Context, gate *raftGate, operation func(context.Context) (T, error)) (T, error) {
	gate.Lock()
	defer gate.Unlock()
	return operation(context.WithoutCancel(ctx))
}

// intercept holds the gate for the grants of gRPC clients.
func (g *raftGate) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if _, ok := request.(*etcdserverpb.LeaseGrantRequest); !ok {
		return handler(ctx, request)
	}
	return alone(ctx, g, func(ctx context.Context) (any, error) { return handler(ctx, request) })
}

// gatedLeases holds the gate for the grants of in-process clients.
type gatedLeases struct {
	clientv3.Lease
	gate *raftGate
}

func (l gatedLeases) Grant(ctx context.Context, seconds int64) (*clientv3.LeaseGrantResponse, error) {
	return alone(ctx, l.gate, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) { return l.Lease.Grant(ctx, seconds) })
}

// awaitWrite returns once any write in progress has ended. End, in storage/mvcc/watchable_store_txn.go, tells
// watchers before it shows the write to readers, and only raft keeps a watcher's next read from going back in time.
func (d *directKV) awaitWrite() {
	d.gate.RLock()
	defer d.gate.RUnlock()
	d.store.Write(traceutil.TODO()).End()
}

func (d *directKV) List(ctx context.Context, prefix string, opts kubernetes.ListOptions) (kubernetes.ListResponse, error) {
	d.awaitWrite()
	return d.Interface.List(ctx, prefix, opts)
}

func (d *directKV) Get(ctx context.Context, key string, opts kubernetes.GetOptions) (kubernetes.GetResponse, error) {
	d.awaitWrite()
	if opts.Revision != 0 {
		return d.Interface.Get(ctx, key, opts)
	}
	txn := d.store.Read(mvcc.SharedBufReadTxMode, traceutil.TODO())
	defer txn.End()
	current, err := latest(ctx, txn, key)
	return kubernetes.GetResponse{KV: current, Revision: txn.Rev()}, err
}

func (d *directKV) OptimisticPut(ctx context.Context, key string, value []byte, expected int64, opts kubernetes.PutOptions) (kubernetes.PutResponse, error) {
	if len(value) > largeValueBytes {
		return alone(ctx, d.gate, func(ctx context.Context) (kubernetes.PutResponse, error) {
			return d.Interface.OptimisticPut(ctx, key, value, expected, opts)
		})
	}
	return d.writeIf(ctx, key, expected, func(txn mvcc.TxnWrite) int64 {
		return txn.Put([]byte(key), value, lease.LeaseID(opts.LeaseID))
	})
}

func (d *directKV) OptimisticDelete(ctx context.Context, key string, expected int64, _ kubernetes.DeleteOptions) (kubernetes.DeleteResponse, error) {
	response, err := d.writeIf(ctx, key, expected, func(txn mvcc.TxnWrite) int64 {
		_, revision := txn.DeleteRange([]byte(key), nil)
		return revision
	})
	return kubernetes.DeleteResponse(response), err
}

// writeIf writes if the key was last changed at the expected revision, which is 0 for an absent key.
func (d *directKV) writeIf(ctx context.Context, key string, expected int64, write func(mvcc.TxnWrite) int64) (kubernetes.PutResponse, error) {
	if err := ctx.Err(); err != nil {
		return kubernetes.PutResponse{}, err
	}
	d.gate.RLock()
	defer d.gate.RUnlock()
	txn := d.store.Write(traceutil.TODO())
	defer txn.End()
	current, err := latest(ctx, txn, key)
	if err != nil {
		return kubernetes.PutResponse{}, err
	}
	var modified int64
	if current != nil {
		modified = current.ModRevision
	}
	if modified != expected {
		return kubernetes.PutResponse{KV: current, Revision: txn.Rev()}, nil
	}
	return kubernetes.PutResponse{Succeeded: true, Revision: write(txn)}, nil
}

func latest(ctx context.Context, view mvcc.ReadView, key string) (*mvccpb.KeyValue, error) {
	result, err := view.Range(ctx, []byte(key), nil, mvcc.RangeOptions{})
	if err != nil || len(result.KVs) == 0 {
		return nil, err
	}
	return &result.KVs[0], nil
}
