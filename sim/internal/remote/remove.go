package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
)

const (
	removers    = 16
	sweepPeriod = 250 * time.Millisecond
)

// removalOrder puts policies first, since they could forbid a deletion, and then the owners of pods,
// which have zero like all that is not listed. What pods use comes after them.
var removalOrder = map[string]int{
	"mutatingadmissionpolicybindings": -1, "validatingadmissionpolicybindings": -1,
	"pods": 1, "resourceclaims": 2, "resourceslices": 3, "nodes": 4, "namespaces": 4, "customresourcedefinitions": 4,
}

// Remove deletes every object with the run's label, and returns once they are gone. It keeps no
// list of its own, so it works as well after a worker that died.
func (t *Target) Remove(ctx context.Context) error {
	if err := t.remove(ctx); err != nil {
		return fmt.Errorf("objects labelled %s may be left on the cluster: %w", t.Selector(), err)
	}
	return nil
}

func (t *Target) remove(ctx context.Context) error {
	config, err := t.config()
	if err != nil {
		return err
	}
	config.Timeout = requestTimeout
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	apis, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	all, err := deletable(apis)
	if err != nil {
		return err
	}
	// Only the resources that had something are listed again, until a last look at all of them.
	next, fewest, progressed := all, -1, time.Now()
	return wait.PollUntilContextCancel(ctx, sweepPeriod, true, func(ctx context.Context) (bool, error) {
		var left []schema.GroupVersionResource
		var failures error
		total := 0
		for _, resource := range next {
			count, err := t.sweep(ctx, client.Resource(resource))
			if count > 0 || err != nil {
				left, total, failures = append(left, resource), total+count, cmp.Or(failures, err)
			}
		}
		done := len(left) == 0 && len(next) == len(all)
		if next = left; len(left) == 0 {
			next = all
		}
		if fewest < 0 || total < fewest {
			fewest, progressed = total, time.Now()
		}
		if !done && time.Since(progressed) > t.Patience() {
			return false, errors.Join(fmt.Errorf("they have not gone from %s after %s", names(left), t.Patience()), failures)
		}
		return done, nil
	})
}

func names(resources []schema.GroupVersionResource) string {
	var list []string
	for _, resource := range resources {
		list = append(list, resource.Resource)
	}
	return strings.Join(list, ", ")
}

func deletable(apis discovery.DiscoveryInterface) ([]schema.GroupVersionResource, error) {
	lists, err := discovery.ServerPreferredResources(apis)
	// An aggregated API that is down took none of the run's objects either.
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	found, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	var resources []schema.GroupVersionResource
	for resource := range found {
		resources = append(resources, resource)
	}
	slices.SortFunc(resources, func(a, b schema.GroupVersionResource) int {
		return cmp.Or(cmp.Compare(removalOrder[a.Resource], removalOrder[b.Resource]), cmp.Compare(a.String(), b.String()))
	})
	return resources, err
}

// sweep asks for the deletion of the run's objects of one resource, and counts those that it found.
func (t *Target) sweep(ctx context.Context, resource metadata.Getter) (int, error) {
	list, err := resource.List(ctx, metav1.ListOptions{LabelSelector: t.Selector()})
	// A user need not be allowed to read kinds that the run does not use, such as secrets.
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	var group errgroup.Group
	group.SetLimit(removers)
	for _, object := range list.Items {
		// An aggregated API may ignore the selector.
		if object.Labels[RunLabel] != t.Run || object.DeletionGracePeriodSeconds != nil && *object.DeletionGracePeriodSeconds == 0 {
			continue
		}
		group.Go(func() error {
			err := resource.Namespace(object.Namespace).Delete(ctx, object.Name, metav1.DeleteOptions{
				GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground),
				Preconditions: metav1.NewUIDPreconditions(string(object.UID)),
			})
			if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
				return nil
			}
			return err
		})
	}
	return len(list.Items), group.Wait()
}
