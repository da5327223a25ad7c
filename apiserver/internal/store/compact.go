package store

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// keptRevisions is how much history automatic compaction leaves for paged lists and for watches that have no
// cache, and also how often it runs. Upstream's five minutes mean nothing when a month replays in seconds.
const keptRevisions = 10_000

type compactor struct {
	client *clientv3.Client
	// oldestUncached is the oldest revision that a watch cache still needs.
	oldestUncached func() uint64
	newest         atomic.Uint64
	compacted      atomic.Uint64
	due            chan struct{}
	running        sync.Mutex
	stop           func()
}

func startCompactor(client *clientv3.Client, oldestUncached func() uint64) *compactor {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	c := &compactor{client: client, oldestUncached: oldestUncached, due: make(chan struct{}, 1)}
	c.stop = func() {
		cancel()
		<-done
		_ = client.Close() // An in-process client always reports its own cancellation.
	}
	go func() {
		defer close(done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-c.due:
				if err := c.compact(ctx, keptRevisions); err != nil && ctx.Err() == nil {
					utilruntime.HandleError(err)
				}
			}
		}
	}()
	return c
}

// CompactRevision implements etcd3.Compactor.
func (c *compactor) CompactRevision() int64 { return int64(c.compacted.Load()) }

func (c *compactor) noteWrite(revision uint64) {
	raise(&c.newest, revision)
	if revision >= c.compacted.Load()+2*keptRevisions {
		select {
		case c.due <- struct{}{}:
		default:
		}
	}
}

func (c *compactor) compact(ctx context.Context, keep uint64) error {
	c.running.Lock()
	defer c.running.Unlock()
	newest := c.newest.Load()
	target := min(newest-min(keep, newest), c.oldestUncached())
	// Each compaction scans the whole store, so a small step is not worth taking unasked.
	if target <= c.compacted.Load()+keep/2 {
		return nil
	}
	if _, err := c.client.Compact(ctx, int64(target)); err != nil {
		return fmt.Errorf("compacting etcd to revision %d: %w", target, err)
	}
	c.compacted.Store(target)
	return nil
}

// Compact drops all history that no watch cache still needs.
func (s *Store) Compact(ctx context.Context) error {
	return s.compactor.compact(ctx, 0)
}

// oldestUncached returns the position of the watch cache that is furthest behind its resource's writes.
// Compacting past it would make that cache list again and end all of its watches.
func (s *Store) oldestUncached() uint64 {
	oldest := uint64(math.MaxUint64)
	for _, opened := range s.opened() {
		if opened.cacher == nil || !opened.cacher.Ready() {
			continue
		}
		written := opened.lastWrite.Load()
		if position, err := opened.cacher.LastSyncResourceVersion(); err == nil && position < written {
			oldest = min(oldest, position)
		}
	}
	return oldest
}
