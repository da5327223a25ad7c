package advice

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetsim/fleetsim/sim/verdict"
)

// hostUsers says whether a pod could run in a user namespace. Its blockers are what validation refuses.
func (r *reader) hostUsers(spec *corev1.PodSpec, prefix string) {
	if spec.HostUsers != nil && !*spec.HostUsers {
		return
	}
	var blockers, doubts []string
	note := func(list *[]string, holds bool, what string) {
		if holds {
			*list = append(*list, what)
		}
	}
	note(&blockers, spec.HostNetwork, "hostNetwork")
	note(&blockers, spec.HostPID, "hostPID")
	note(&blockers, spec.HostIPC, "hostIPC")
	note(&blockers, spec.OS != nil && spec.OS.Name == corev1.Windows, "os: windows")
	containers(spec, prefix, func(_ string, c *corev1.Container) {
		note(&blockers, len(c.VolumeDevices) > 0, "the volumeDevices of "+c.Name)
		privileged := c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged
		note(&doubts, privileged, "the privileged container "+c.Name+" would have no power over the host")
	})
	for _, volume := range spec.Volumes {
		note(&doubts, volume.HostPath != nil, "the hostPath volume "+volume.Name+" needs a filesystem with idmapped mounts")
		note(&doubts, volume.NFS != nil, "the NFS volume "+volume.Name+" needs idmapped mounts, which NFS lacks")
	}
	field := prefix + "hostUsers"
	switch {
	case len(blockers) > 0:
		r.add(field, verdict.Info, verdict.RuleHostUsers, "cannot take hostUsers: false, because of "+strings.Join(blockers, ", "),
			"leave it in the host's user namespace, or do without what blocks it")
	case len(doubts) > 0:
		r.add(field, verdict.Info, verdict.RuleHostUsers, "could take hostUsers: false, but "+strings.Join(doubts, ", and "),
			"try "+field+": false on a real node first")
	default:
		r.add(field, verdict.Info, verdict.RuleHostUsers, "could take hostUsers: false", "set "+field+": false, if the nodes' runtime supports user namespaces")
	}
}

// webhook judges by the configuration alone. What the webhook's code does cannot be seen from here.
func (r *reader) webhook(index int, name, policyKind string, sideEffects *admissionv1.SideEffectClass, rules []admissionv1.RuleWithOperations) {
	var blockers, resources []string
	if sideEffects != nil && *sideEffects != admissionv1.SideEffectClassNone {
		blockers = append(blockers, fmt.Sprintf("it has side effects (sideEffects: %s)", *sideEffects))
	}
	deletes := false
	for _, rule := range rules {
		resources = append(resources, rule.Resources...)
		deletes = deletes || slices.Contains(rule.Operations, admissionv1.Delete)
	}
	if deletes && policyKind == "MutatingAdmissionPolicy" {
		blockers = append(blockers, "it acts on DELETE, which a mutating policy cannot")
	}
	if len(rules) == 0 {
		blockers = append(blockers, "it has no rules to take over")
	}
	field := fmt.Sprintf("webhooks[%d]", index)
	if len(blockers) > 0 {
		r.add(field, verdict.Info, verdict.RuleWebhook,
			fmt.Sprintf("the webhook %s, which was not called, is no candidate for a %s: %s", name, policyKind, strings.Join(blockers, ", and ")),
			"keep the webhook for that, and move only its other work into a policy")
		return
	}
	slices.Sort(resources)
	r.add(field, verdict.Info, verdict.RuleWebhook,
		fmt.Sprintf("the webhook %s, which was not called, is a candidate for a %s: it acts on %s without side effects", name, policyKind, strings.Join(slices.Compact(resources), ", ")),
		"if it reads only the object, its namespace and fixed settings, write it as a policy and try that with --policy")
}
