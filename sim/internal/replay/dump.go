package replay

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// dump writes the final objects as a v1 List, one at a time, since a large fleet's runs to gigabytes.
func (r *run) dump() (err error) {
	type kindStore struct {
		kind     schema.GroupVersionKind
		informer cache.SharedIndexInformer
	}
	core, resource := r.cluster.Informers.Core().V1(), r.cluster.Informers.Resource().V1()
	stores := []kindStore{
		{corev1.SchemeGroupVersion.WithKind("Node"), core.Nodes().Informer()},
		{corev1.SchemeGroupVersion.WithKind("Pod"), core.Pods().Informer()},
	}
	if r.cluster.DRA {
		stores = append(stores,
			kindStore{resourcev1.SchemeGroupVersion.WithKind("ResourceSlice"), resource.ResourceSlices().Informer()},
			kindStore{resourcev1.SchemeGroupVersion.WithKind("ResourceClaim"), resource.ResourceClaims().Informer()})
	}
	file, err := os.Create(r.DumpPath)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	// A failed write sticks to the buffer, and Flush reports it.
	out := bufio.NewWriter(file)
	encoder, separator := json.NewEncoder(out), ""
	fmt.Fprintln(out, `{"apiVersion":"v1","kind":"List","items":[`)
	for _, s := range stores {
		store := s.informer.GetStore()
		for _, key := range slices.Sorted(slices.Values(store.ListKeys())) {
			cached, exists, _ := store.GetByKey(key)
			if !exists || r.foreign(cached) {
				continue
			}
			object := cached.(runtime.Object).DeepCopyObject()
			object.GetObjectKind().SetGroupVersionKind(s.kind)
			fmt.Fprint(out, separator)
			if err := encoder.Encode(object); err != nil {
				return err
			}
			separator = ","
		}
	}
	fmt.Fprintln(out, "]}")
	return out.Flush()
}
