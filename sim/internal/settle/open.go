package settle

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers/discovery"
	"k8s.io/client-go/informers/rbac"
)

// Tolerate hands later failures to report, and no wait ends for them or for a stall any more.
// It suits a cluster that outside clients use, since they can cause both.
func (l *Ledger) Tolerate(report func(error)) { l.tolerate.Store(&report) }

// Discovery and Rbac are read by controllers that only such a cluster runs.
func (f *Factory) Discovery() discovery.Interface { return discovery.New(f, metav1.NamespaceAll, nil) }
func (f *Factory) Rbac() rbac.Interface           { return rbac.New(f, metav1.NamespaceAll, nil) }
