package store

import (
	"context"
	"sync/atomic"

	"go.etcd.io/etcd/client/v3/kubernetes"
)

// reportingKV reports the revision of each transaction that succeeded. Dry runs and updates that change
// nothing never get this far.
type reportingKV struct {
	kubernetes.Interface
	report func(revision uint64)
}

func (r reportingKV) OptimisticPut(ctx context.Context, key string, value []byte, expected int64, opts kubernetes.PutOptions) (kubernetes.PutResponse, error) {
	if err := ctx.Err(); err != nil {
		return kubernetes.PutResponse{}, err
	}
	// A write abandoned half way could commit and never be reported.
	response, err := r.Interface.OptimisticPut(context.WithoutCancel(ctx), key, value, expected, opts)
	if err == nil && response.Succeeded {
		r.report(uint64(response.Revision))
	}
	return response, err
}

func (r reportingKV) OptimisticDelete(ctx context.Context, key string, expected int64, opts kubernetes.DeleteOptions) (kubernetes.DeleteResponse, error) {
	if err := ctx.Err(); err != nil {
		return kubernetes.DeleteResponse{}, err
	}
	response, err := r.Interface.OptimisticDelete(context.WithoutCancel(ctx), key, expected, opts)
	if err == nil && response.Succeeded {
		r.report(uint64(response.Revision))
	}
	return response, err
}

// raise sets value to at least floor. Concurrent writes finish out of order.
func raise(value *atomic.Uint64, floor uint64) {
	for old := value.Load(); old < floor && !value.CompareAndSwap(old, floor); old = value.Load() {
	}
}
