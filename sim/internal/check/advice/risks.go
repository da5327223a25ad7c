// Package advice knows what an API server does not say: what it accepts and should not be trusted, what
// could be improved, and how to put right what it refuses. It is pure.
package advice

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// ChangedIn gives the release that brought what a rule finds. An emulated version cannot show that, because
// the change is in the kubelet, in kube-proxy or behind no gate.
var ChangedIn = map[verdict.Rule]string{
	verdict.RuleGitRepo: "1.36", verdict.RuleExternalIPs: "1.36", verdict.RuleIPVS: "1.35",
}

// reader gathers the findings on one object.
type reader struct {
	object   manifest.Object
	findings []verdict.Finding
}

func (r *reader) add(field string, severity verdict.Severity, rule verdict.Rule, message, fix string) {
	r.findings = append(r.findings, On(r.object, field, severity, rule, message, fix))
}

// Read returns what can be told from an object alone.
func Read(object manifest.Object) []verdict.Finding {
	r := &reader{object: object}
	typed := object.Typed()
	if template, prefix := PodTemplate(typed); template != nil {
		r.pod(&template.Spec, prefix+"spec.")
	}
	switch o := typed.(type) {
	case *corev1.Service:
		r.service(o)
	case *corev1.ConfigMap:
		r.configMap(o)
	case *networkingv1.IngressClass:
		if o.Spec.Controller == "k8s.io/ingress-nginx" {
			r.ingressNginx("spec.controller", "this class is served by")
		}
	case *networkingv1.Ingress:
		r.ingress(o)
	case *rbacv1.ClusterRole:
		r.clusterRole(o)
	case *admissionv1.MutatingWebhookConfiguration:
		for i, hook := range o.Webhooks {
			r.webhook(i, hook.Name, "MutatingAdmissionPolicy", hook.SideEffects, hook.Rules)
		}
	case *admissionv1.ValidatingWebhookConfiguration:
		for i, hook := range o.Webhooks {
			r.webhook(i, hook.Name, "ValidatingAdmissionPolicy", hook.SideEffects, hook.Rules)
		}
	case *admissionv1.MutatingAdmissionPolicy:
		r.matchConditions(o.Spec.MatchConditions)
		r.applyConfigurations(&o.Spec)
	case *admissionv1.ValidatingAdmissionPolicy:
		r.matchConditions(o.Spec.MatchConditions)
	case nil:
		var config struct{ Mode string }
		if object.Kind == proxyConfigKind && json.Unmarshal(object.JSON, &config) == nil && config.Mode == "ipvs" {
			r.ipvs("mode")
		}
	}
	return r.findings
}

// PodTemplate is manifest.PodTemplate, and also knows the kinds that no scenario runs.
func PodTemplate(object runtime.Object) (template *corev1.PodTemplateSpec, pathPrefix string) {
	switch o := object.(type) {
	case *corev1.ReplicationController:
		return o.Spec.Template, "spec.template."
	case *corev1.PodTemplate:
		return &o.Template, "template."
	}
	return manifest.PodTemplate(object)
}

// containers yields each container with its field path.
func containers(spec *corev1.PodSpec, prefix string, visit func(path string, container *corev1.Container)) {
	for i := range spec.InitContainers {
		visit(fmt.Sprintf("%sinitContainers[%d]", prefix, i), &spec.InitContainers[i])
	}
	for i := range spec.Containers {
		visit(fmt.Sprintf("%scontainers[%d]", prefix, i), &spec.Containers[i])
	}
}

var (
	nginxImage = regexp.MustCompile(`(^|/)(ingress-nginx/controller(-chroot)?|(kubernetes-ingress-controller|rancher|bitnami(legacy)?)/nginx-ingress-controller)([:@]|$)`)
	ipvsFlag   = regexp.MustCompile(`--proxy-mode[= ]+["']?ipvs\b`)
	ipvsMode   = regexp.MustCompile(`(?m)^[^#\n]*\bmode["']?\s*:\s*["']?ipvs\b`)
)

const proxyConfigKind = "KubeProxyConfiguration"

func (r *reader) pod(spec *corev1.PodSpec, prefix string) {
	for i, volume := range spec.Volumes {
		if volume.GitRepo != nil { //nolint:staticcheck // Finding the deprecated field is the job.
			r.add(fmt.Sprintf("%svolumes[%d].gitRepo", prefix, i), verdict.Error, verdict.RuleGitRepo,
				fmt.Sprintf("the gitRepo volume %q is accepted, but the pod can never start: the driver has been off by default since 1.33, and from 1.36 cannot be switched on", volume.Name),
				"make it an emptyDir and clone into it from an init container, or use an image volume")
		}
	}
	containers(spec, prefix, func(path string, container *corev1.Container) {
		if nginxImage.MatchString(container.Image) {
			r.ingressNginx(path+".image", "this container runs")
		}
		if ipvsFlag.MatchString(strings.Join(container.Args, " ")) {
			r.ipvs(path + ".args")
		} else if ipvsFlag.MatchString(strings.Join(slices.Concat(container.Command, container.Args), " ")) {
			r.ipvs(path + ".command")
		}
	})
	r.hostUsers(spec, prefix)
}

func (r *reader) service(service *corev1.Service) {
	// The server has its own warning for the services that ignore the field.
	if len(service.Spec.ExternalIPs) > 0 && service.Spec.ClusterIP != corev1.ClusterIPNone && service.Spec.Type != corev1.ServiceTypeExternalName { //nolint:staticcheck // Finding the deprecated field is the job.
		r.add("spec.externalIPs", verdict.Warning, verdict.RuleExternalIPs,
			"spec.externalIPs is deprecated in 1.36, and lets whoever can write a Service take over the traffic to any address",
			"use type: LoadBalancer, a NodePort or a Gateway")
	}
}

func (r *reader) configMap(configMap *corev1.ConfigMap) {
	for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
		text := configMap.Data[key]
		if (strings.Contains(text, proxyConfigKind) || strings.Contains(configMap.Name, "kube-proxy")) && (ipvsMode.MatchString(text) || ipvsFlag.MatchString(text)) {
			r.ipvs("data[" + key + "]")
		}
	}
}

func (r *reader) ipvs(field string) {
	r.add(field, verdict.Warning, verdict.RuleIPVS, "kube-proxy's ipvs mode has been deprecated since 1.35; it still works in 1.36",
		"use mode: nftables, or iptables on kernels older than 5.13")
}

func (r *reader) ingress(ingress *networkingv1.Ingress) {
	for _, key := range slices.Sorted(maps.Keys(ingress.Annotations)) {
		if strings.HasPrefix(key, "nginx.ingress.kubernetes.io/") {
			r.ingressNginx("metadata.annotations["+key+"]", "the annotation "+key+" is for")
			return
		}
	}
	// Other controllers use this class name too.
	const usually = "the class nginx is usually served by"
	if class := ingress.Spec.IngressClassName; class != nil && *class == "nginx" {
		r.ingressNginx("spec.ingressClassName", usually)
	} else if ingress.Annotations["kubernetes.io/ingress.class"] == "nginx" {
		r.ingressNginx("metadata.annotations[kubernetes.io/ingress.class]", usually)
	}
}

func (r *reader) ingressNginx(field, lead string) {
	r.add(field, verdict.Warning, verdict.RuleIngressNginx, lead+" ingress-nginx, which was retired in March 2026 and gets no security fixes",
		"move to a Gateway API implementation, or to another Ingress controller")
}

// clusterRole has no twin for Roles, which cannot grant anything on nodes.
func (r *reader) clusterRole(role *rbacv1.ClusterRole) {
	for i, rule := range role.Rules {
		at := slices.IndexFunc(rule.Resources, func(name string) bool {
			return name == "nodes/proxy" || name == "*/proxy" || name == rbacv1.ResourceAll
		})
		if at < 0 || !slices.Contains(rule.APIGroups, "") && !slices.Contains(rule.APIGroups, rbacv1.APIGroupAll) {
			continue
		}
		// The kubelet maps its requests to these verbs only.
		if !slices.ContainsFunc(rule.Verbs, func(verb string) bool {
			return slices.Contains([]string{rbacv1.VerbAll, "get", "create", "update", "patch", "delete"}, verb)
		}) {
			continue
		}
		granted := "nodes/proxy"
		if rule.Resources[at] != granted {
			granted += fmt.Sprintf(" (through %q)", rule.Resources[at])
		}
		r.add(fmt.Sprintf("rules[%d].resources[%d]", i, at), verdict.Warning, verdict.RuleNodesProxy,
			"this rule grants "+granted+", which opens the kubelet's whole API: even get is enough to run commands in any container on the node",
			"grant only what is read: nodes/metrics, nodes/stats, nodes/log, nodes/pods, nodes/healthz or nodes/configz")
	}
}
