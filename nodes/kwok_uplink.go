package nodes

import (
	"context"
	"errors"
	"fmt"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

var errSilent = errors.New("the node has failed or is gone")

// uplink is the client that KWOK writes through. It drops the writes of failed nodes, since
// KWOK cannot take back a stage it has queued (kwok/pkg/kwok/controllers/node_controller.go).
// It also remembers each lease as written, which saves watching them.
type uplink struct {
	kubernetes.Interface
	onError func(error)

	mu    sync.Mutex
	links map[string]*link
}

// link is one node's connection.
type link struct {
	uid types.UID

	mu     sync.Mutex // held during a write, so that failing a node waits for it
	failed bool
	lease  *coordinationv1.Lease
}

func newUplink(client kubernetes.Interface, onError func(error)) *uplink {
	return &uplink{Interface: client, onError: onError, links: map[string]*link{}}
}

func (u *uplink) register(node *corev1.Node) *link {
	u.mu.Lock()
	defer u.mu.Unlock()
	if l := u.links[node.Name]; l == nil || l.uid != node.UID {
		u.links[node.Name] = &link{uid: node.UID}
	}
	return u.links[node.Name]
}

func (u *uplink) forget(node string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.links, node)
}

// ifConnected runs use with the node's link locked.
func (u *uplink) ifConnected(node string, use func(*link) error) error {
	u.mu.Lock()
	l := u.links[node]
	u.mu.Unlock()
	if l == nil {
		return errSilent
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failed {
		return errSilent
	}
	return use(l)
}

// setFailed renews the lease at each change: the last heartbeat of a failure, or the first after it.
func (u *uplink) setFailed(ctx context.Context, node *corev1.Node, failed bool) error {
	l := u.register(node)
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := l.failed != failed
	l.failed = failed
	if !changed || l.lease == nil {
		return nil
	}
	lease := l.lease.DeepCopy()
	lease.Spec.RenewTime = new(metav1.NowMicro())
	return u.saveLease(ctx, l, lease)
}

func (u *uplink) lastLease(node string) (lease *coordinationv1.Lease, found bool) {
	err := u.ifConnected(node, func(l *link) error {
		lease = l.lease
		return nil
	})
	return lease, err == nil && lease != nil
}

// saveLease writes the lease over whatever is stored. An update creates a lease that is missing.
func (u *uplink) saveLease(ctx context.Context, l *link, lease *coordinationv1.Lease) error {
	leases := u.Interface.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: lease.Name, UID: l.uid}}
	saved, err := leases.Update(ctx, lease, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		stored, getErr := leases.Get(ctx, lease.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(getErr):
			lease.UID, lease.ResourceVersion = "", ""
		case getErr != nil:
			return getErr
		default:
			lease.UID, lease.ResourceVersion = stored.UID, stored.ResourceVersion
		}
		saved, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	// One empty entry clears them at the next renewal, after which the server tracks no fields.
	if len(saved.ManagedFields) > 0 {
		saved.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	}
	l.lease = saved
	return nil
}

func (u *uplink) CoreV1() coreclient.CoreV1Interface { return coreUplink{u.Interface.CoreV1(), u} }

type coreUplink struct {
	coreclient.CoreV1Interface
	uplink *uplink
}

func (c coreUplink) Nodes() coreclient.NodeInterface {
	return nodeUplink{c.CoreV1Interface.Nodes(), c.uplink}
}

type nodeUplink struct {
	coreclient.NodeInterface
	uplink *uplink
}

func (n nodeUplink) Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (node *corev1.Node, err error) {
	err = n.uplink.ifConnected(name, func(*link) error {
		node, err = n.NodeInterface.Patch(ctx, name, kind, data, options, subresources...)
		return err
	})
	// KWOK only logs a refusal, and does not try again.
	refused := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err)
	if refused && n.uplink.onError != nil {
		n.uplink.onError(fmt.Errorf("making node %s Ready: %w", name, err))
	}
	return node, err
}

func (u *uplink) CoordinationV1() coordinationclient.CoordinationV1Interface {
	return coordinationUplink{u.Interface.CoordinationV1(), u}
}

type coordinationUplink struct {
	coordinationclient.CoordinationV1Interface
	uplink *uplink
}

func (c coordinationUplink) Leases(namespace string) coordinationclient.LeaseInterface {
	return leaseUplink{c.CoordinationV1Interface.Leases(namespace), c.uplink}
}

type leaseUplink struct {
	coordinationclient.LeaseInterface
	uplink *uplink
}

func (c leaseUplink) Create(ctx context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return c.Update(ctx, lease, metav1.UpdateOptions{})
}

func (c leaseUplink) Update(ctx context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (saved *coordinationv1.Lease, err error) {
	err = c.uplink.ifConnected(lease.Name, func(l *link) error {
		err := c.uplink.saveLease(ctx, l, lease)
		saved = l.lease
		return err
	})
	return saved, err
}
