package apply

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podapi "k8s.io/kubernetes/pkg/api/pod"
	"k8s.io/kubernetes/pkg/apis/core"
	coreconversion "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/apis/core/validation"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Subject is something that the user wrote, as far as an error message needs it.
type Subject struct {
	Name string
	// LineOf finds a field path, and gives the subject's own position for "".
	LineOf func(fieldPath string) source.Position
}

// undeclared matches the server's two ways to complain of a field that the schema lacks.
var undeclared = regexp.MustCompile(`\.(\S+): field not declared in schema|unknown field "([^"]+)"`)

// Problems words the server's refusal of a subject. It gives none if the fault is not the input's.
func Problems(subject Subject, err error) (problems source.Problems) {
	if meta.IsNoMatchError(err) {
		problems.Add(subject.LineOf("apiVersion"), fmt.Sprintf("%s: %v", subject.Name, err),
			"check apiVersion and kind, list its CustomResourceDefinition before it, or switch on its gate in cluster.featureGates")
		return problems
	}
	var refusal apierrors.APIStatus
	if !errors.As(err, &refusal) {
		return nil
	}
	status := refusal.Status()
	for _, match := range undeclared.FindAllStringSubmatch(status.Message, -1) {
		field := match[1] + match[2]
		problems.Add(subject.LineOf(field), fmt.Sprintf("%s has no field %s", subject.Name, field), "remove the field, or correct its spelling")
	}
	for _, cause := range fieldCauses(status) {
		problems.Add(subject.LineOf(cause.Field), fmt.Sprintf("%s: %s: %s", subject.Name, cause.Field, cause.Message), fixFor(cause))
	}
	cause := fmt.Sprintf("the API server refused %s: %s", subject.Name, status.Message)
	switch {
	case len(problems) > 0:
	case status.Code == http.StatusNotFound && status.Details != nil && status.Details.Kind == "namespaces":
		problems.Add(subject.LineOf("metadata.namespace"), cause, "add a Namespace of that name to the manifests, before this object")
	case ByWebhook(err):
		problems.Add(subject.LineOf(""), cause, "check that the webhook is running and that its caBundle is right, or narrow its rules")
	case status.Code < http.StatusInternalServerError || strings.Contains(status.Message, "failed to create typed"):
		problems.Add(subject.LineOf(""), cause, "change the object as the message asks, or the policy or quota that it names")
	}
	return problems
}

var webhookVerdict = regexp.MustCompile(`^(Internal error occurred: )?(failed calling|admission) webhook "`)

// ByWebhook says whether a webhook denied the request or failed it, either of which can come as a server error.
func ByWebhook(err error) bool { return err != nil && webhookVerdict.MatchString(err.Error()) }

func fieldCauses(status metav1.Status) (causes []metav1.StatusCause) {
	if status.Details == nil {
		return nil
	}
	for _, cause := range status.Details.Causes {
		if cause.Field != "" {
			causes = append(causes, cause)
		}
	}
	return causes
}

func fixFor(cause metav1.StatusCause) string {
	switch cause.Type {
	case metav1.CauseTypeFieldValueRequired:
		return "add " + cause.Field
	case metav1.CauseTypeForbidden:
		return "remove " + cause.Field + ", or what it conflicts with"
	case metav1.CauseTypeFieldValueDuplicate:
		return "give each entry a value of its own"
	case metav1.CauseTypeFieldValueNotSupported:
		return "use one of the supported values"
	}
	return "change " + cause.Field + " as the message asks"
}

// Denied says whether admission turned down a pod that is sound in itself. That is an outcome to
// count, where a pod that could be valid in no cluster is a mistake to report.
func Denied(pod *corev1.Pod, err error) bool {
	var refusal apierrors.APIStatus
	if !errors.As(err, &refusal) || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) {
		return false
	}
	return len(fieldCauses(refusal.Status())) == 0 || validAlone(pod)
}

func validAlone(pod *corev1.Pod) bool {
	pod = pod.DeepCopy()
	if pod.Namespace == "" {
		pod.Namespace = metav1.NamespaceDefault
	}
	if pod.Name == "" {
		pod.Name = pod.GenerateName + "x"
	}
	coreconversion.SetObjectDefaults_Pod(pod)
	var internal core.Pod
	if err := coreconversion.Convert_v1_Pod_To_core_Pod(pod, &internal, nil); err != nil {
		return false
	}
	options := podapi.GetValidationOptionsFromPodSpecAndMeta(&internal.Spec, nil, &internal.ObjectMeta, nil)
	options.ResourceIsPod = true
	return len(validation.ValidatePodCreate(&internal, options)) == 0
}
