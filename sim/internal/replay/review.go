package replay

import (
	"encoding/json"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"

	"github.com/fleetsim/fleetsim/sim/internal/apply"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// reviewed is the fields, of several kinds, that reviewManifests reads.
type reviewed struct {
	Spec struct {
		PolicyName     string                               `json:"policyName"`
		DeviceSelector *resourcev1beta2.DeviceTaintSelector `json:"deviceSelector"`
		Template       corev1.PodTemplateSpec               `json:"template"`
		TTL            *int32                               `json:"ttlSecondsAfterFinished"`
	} `json:"spec"`
	Status struct {
		Allocation json.RawMessage `json:"allocation"`
	} `json:"status"`
}

func review(object manifest.Object) (fields reviewed) {
	// A custom resource may use these names for other types, and is not reviewed.
	_ = json.Unmarshal(object.JSON, &fields)
	return fields
}

// reviewManifests announces the policies, and says which objects will not do what they seem to.
func (r *run) reviewManifests() {
	objects := r.Scenario.Applied()
	type policy struct{ kind, name string }
	bound := map[policy]bool{}
	for _, object := range objects {
		if kind, ok := strings.CutSuffix(object.Kind, "Binding"); ok {
			bound[policy{kind, review(object).Spec.PolicyName}] = true
		}
	}
	for i, object := range objects {
		find := func(kind, what string) {
			r.cluster.Observer.Find(kind, fmt.Sprintf("%s: %s %s", object.Position, object.ID(), what))
		}
		switch kind := apply.KindOf(object); {
		case r.skips(object) && scenario.IsWebhookConfiguration(object):
			find("skippedObject", "was skipped, because the simulator calls no address found in a manifest; for a webhook on loopback, set cluster.callWebhooks")
		case r.skips(object):
			find("skippedObject", "was skipped, because the simulator calls no address found in a manifest")
		case apply.Unattended(object) && (!r.Serve || kind.Kind == "HorizontalPodAutoscaler"):
			find("inertObject", "was stored, but the controller that acts on it does not run here")
		case kind.Group == admissionv1.GroupName && strings.HasSuffix(kind.Kind, "AdmissionPolicy"):
			unbound := !bound[policy{kind.Kind, object.Name}]
			r.emit(event.Record{Policy: &event.Policy{Name: object.Name, Unbound: unbound}})
			if unbound {
				find("unboundPolicy", "has no binding, so it does nothing")
			}
		case kind.Group == appsv1.GroupName && review(object).Spec.Template.Annotations[scenario.DurationAnnotation] != "":
			find("ignoredDuration", "gives its pods a duration, but their containers always restart, so they never finish")
		case kind.Kind == "Job" && !r.Serve && review(object).Spec.TTL != nil:
			find("unhonouredSetting", "has a ttlSecondsAfterFinished, but the controller that deletes finished Jobs does not run here")
		case kind.Kind == "ResourceClaim" && i >= len(r.Scenario.Import.Objects) && review(object).Status.Allocation != nil:
			find("inertObject", "has an allocation in its status, which the API server drops on create")
		case kind.Kind == "DeviceTaintRule":
			if selector := review(object).Spec.DeviceSelector; selector == nil {
				find("inertObject", "has no deviceSelector, so it selects no device")
			} else if selector.Driver == nil && selector.Pool == nil && selector.Device == nil {
				find("taintsEverything", "has an empty deviceSelector, so it taints every device in the cluster")
			}
		}
	}
}
