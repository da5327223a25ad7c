package scenario

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

func (p *parser) selinux(v *source.Value) (filesPerSecond int64) {
	if !p.Mapping(v, "selinux", keysIn[selinuxForm]()...) {
		return 0
	}
	return p.Int(p.Require(v, "selinux", "filesPerSecond", "10000"), 1, 1, 1e12)
}

// eachVolumeClaim visits the PersistentVolumeClaims that the scenario has, or has templates for.
func (s *Scenario) eachVolumeClaim(visit func(at source.Position, annotations map[string]string)) {
	const field = "metadata.annotations[" + host.FilesAnnotation + "]"
	s.eachPod(func(lineOf func(string) source.Position, pod *corev1.PodTemplateSpec) {
		for i, v := range pod.Spec.Volumes {
			if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
				visit(lineOf(fmt.Sprintf("spec.volumes[%d].ephemeral.volumeClaimTemplate.%s", i, field)), v.Ephemeral.VolumeClaimTemplate.Annotations)
			}
		}
	})
	for _, object := range s.Applied() {
		if !slices.Contains([]string{"PersistentVolumeClaim", "StatefulSet"}, object.Kind) {
			continue
		}
		switch typed := object.Typed().(type) {
		case *corev1.PersistentVolumeClaim:
			visit(object.LineOf(field), typed.Annotations)
		case *appsv1.StatefulSet:
			for i := range typed.Spec.VolumeClaimTemplates {
				visit(object.LineOf(fmt.Sprintf("spec.volumeClaimTemplates[%d].%s", i, field)), typed.Spec.VolumeClaimTemplates[i].Annotations)
			}
		}
	}
}

// UsesVolumeClaims says whether any PersistentVolumeClaim comes to exist.
func (s *Scenario) UsesVolumeClaims() (uses bool) {
	s.eachVolumeClaim(func(source.Position, map[string]string) { uses = true })
	return uses
}

func (p *parser) checkFileCounts() {
	p.s.eachVolumeClaim(func(at source.Position, annotations map[string]string) {
		if text, ok := annotations[host.FilesAnnotation]; ok {
			_, err := source.ParseQuantity(text)
			p.Merge(at, err)
		}
	})
}
