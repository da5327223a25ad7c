package store

import (
	"context"
	"slices"
	"sync/atomic"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/kubernetes/pkg/apis/resource"
	resourceconversion "k8s.io/kubernetes/pkg/apis/resource/v1"

	"github.com/fleetsim/fleetsim/apiserver/internal/intern"
)

// untrackedUntilApplied stores a new object without managedFields unless it was applied. Upstream then skips
// field tracking on its updates, until somebody applies it. Admission has already seen the whole object.
type untrackedUntilApplied struct{ storage.Interface }

func (u untrackedUntilApplied) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	accessor, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	applied := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply
	}
	if !slices.ContainsFunc(accessor.GetManagedFields(), applied) {
		accessor.SetManagedFields(nil)
	}
	return u.Interface.Create(ctx, key, object, out, ttl)
}

// soleWriter lets a watch cache serve a consistent read once it holds its resource's last write. Upstream
// cannot know that nobody else writes to etcd, so it waits for etcd's newest revision, which an idle resource
// learns only by asking, at most every 100 ms (k8s.io/apiserver/pkg/storage/cacher/progress/watch_progress.go).
type soleWriter struct {
	storage.Interface
	lastWrite *atomic.Uint64
}

func (s *soleWriter) GetCurrentResourceVersion(context.Context) (uint64, error) {
	return max(s.lastWrite.Load(), 1), nil
}

// CompactRevision keeps the cache's newest snapshot, from which the later pages of such a read are served.
func (s *soleWriter) CompactRevision() int64 {
	return min(s.Interface.CompactRevision(), int64(s.lastWrite.Load()))
}

// interningCodec makes decoded ResourceSlices share their equal maps.
type interningCodec struct{ runtime.Codec }

func (c interningCodec) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := c.Codec.Decode(data, defaults, into)
	slice, ok := object.(*resource.ResourceSlice)
	if err != nil || !ok {
		return object, kind, err
	}
	// The generated conversions cast pointers, so the maps end up shared with informers too.
	var external resourcev1.ResourceSlice
	if err := resourceconversion.Convert_resource_ResourceSlice_To_v1_ResourceSlice(slice, &external, nil); err != nil {
		return nil, nil, err
	}
	intern.Slice(&external)
	return slice, kind, resourceconversion.Convert_v1_ResourceSlice_To_resource_ResourceSlice(&external, slice, nil)
}
