package trial

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/kubernetes/pkg/controller"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"github.com/fleetsim/fleetsim/sim/internal/check/advice"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

// podCreators gives the service account that creates each kind's pods, since a policy can ask who does.
var podCreators = map[schema.GroupKind]string{
	{Group: "apps", Kind: "Deployment"}: "replicaset-controller", {Group: "apps", Kind: "ReplicaSet"}: "replicaset-controller",
	{Group: "apps", Kind: "StatefulSet"}: "statefulset-controller", {Group: "apps", Kind: "DaemonSet"}: "daemon-set-controller",
	{Group: "batch", Kind: "Job"}: "job-controller", {Group: "batch", Kind: "CronJob"}: "job-controller",
	{Kind: "ReplicationController"}: "replication-controller",
}

// ownerUID stands for every workload's UID, which would otherwise differ from one check to the next.
const ownerUID = "00000000-0000-0000-0000-000000000000"

func makesPods(e *entry) bool {
	return e.GroupVersionKind() == podKind || podCreators[e.groupKind()] != ""
}

// tryPod tries the first pod of a workload. Pod Security, quotas and most policies judge only pods.
func (t *trial) tryPod(ctx context.Context, e *entry) error {
	creator := podCreators[e.groupKind()]
	if creator == "" || e.own.refusal != nil {
		return nil
	}
	var stored metav1.PartialObjectMetadata
	if err := json.Unmarshal(e.own.body, &stored); err != nil {
		return err
	}
	workload := e.Object
	workload.JSON = bytes.ReplaceAll(e.own.body, []byte(stored.UID), []byte(ownerUID))
	if e.Name == "" {
		workload.JSON = bytes.ReplaceAll(workload.JSON, []byte(stored.Name), []byte(stored.GenerateName+"xxxxx"))
	}
	pod, prefix, err := firstPod(workload.Typed())
	if err != nil {
		return fmt.Errorf("%s: making a pod: %w", e.Position, err)
	}
	body, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	as, err := t.controller(creator)
	if err != nil {
		return err
	}
	e.pod = &attempt{
		subject: advice.Subject{Object: e.Object, PodPrefix: prefix},
		request: request{client: as, path: t.resources[podKind].path(e.Namespace), body: body},
	}
	if err := e.pod.send(ctx); err != nil {
		return err
	}
	t.record(e, e.pod)
	// A workload that the server accepts looks healthy, so say where its failure shows.
	for i, finding := range e.Findings {
		if finding.Rule == verdict.RulePodSecurity && isError(finding) {
			e.Findings[i].Message += "; the " + e.Kind + " itself is accepted, and gets no pods"
		}
	}
	return nil
}

func (t *trial) controller(name string) (*client, error) {
	if known, ok := t.controllers.Load(name); ok {
		return known.(*client), nil
	}
	c, err := newClient(t.server, serviceaccount.MakeUsername(metav1.NamespaceSystem, name))
	if err == nil {
		t.controllers.Store(name, c)
	}
	return c, err
}

// firstPod adds to the template what the workload's controller would, as far as admission can see it.
func firstPod(workload runtime.Object) (*corev1.Pod, string, error) {
	template, prefix := advice.PodTemplate(workload)
	if template == nil {
		return nil, "", errors.New("the server returned no template")
	}
	owner := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: workload.(metav1.Object).GetName(), UID: ownerUID}}
	ownerKind := workload.GetObjectKind().GroupVersionKind()
	hash := controller.ComputeHash(template, nil)
	label := func(key, value string) { metav1.SetMetaDataLabel(&template.ObjectMeta, key, value) }
	var job *batchv1.JobSpec
	var name string
	switch w := workload.(type) {
	case *appsv1.Deployment:
		ownerKind.Kind, owner.Name = "ReplicaSet", w.Name[:min(len(w.Name), 252-len(hash))]+"-"+hash
		label(appsv1.DefaultDeploymentUniqueLabelKey, hash)
	case *appsv1.DaemonSet:
		*template = daemonutil.CreatePodTemplate(*template, &w.Generation, hash)
	case *appsv1.StatefulSet:
		ordinal := "0"
		if w.Spec.Ordinals != nil {
			ordinal = strconv.Itoa(int(w.Spec.Ordinals.Start))
		}
		name = w.Name + "-" + ordinal
		label(appsv1.StatefulSetPodNameLabel, name)
		label(appsv1.PodIndexLabel, ordinal)
		label(appsv1.StatefulSetRevisionLabel, w.Name+"-"+hash)
		template.Spec.Hostname, template.Spec.Subdomain = name, w.Spec.ServiceName
		template.Spec.Volumes = withClaims(template.Spec.Volumes, w.Spec.VolumeClaimTemplates, name)
	case *batchv1.Job:
		job = &w.Spec
	case *batchv1.CronJob:
		// The suffix is the minute of the run.
		job, ownerKind.Kind, owner.Name = &w.Spec.JobTemplate.Spec, "Job", w.Name+"-00000000"
		for key, value := range map[string]string{batchv1.JobNameLabel: owner.Name, "job-name": owner.Name, batchv1.ControllerUidLabel: ownerUID, "controller-uid": ownerUID} {
			label(key, value)
		}
	}
	if job != nil {
		template.Finalizers = append(template.Finalizers, batchv1.JobTrackingFinalizer)
		if job.CompletionMode != nil && *job.CompletionMode == batchv1.IndexedCompletion {
			label(batchv1.JobCompletionIndexAnnotation, "0")
			metav1.SetMetaDataAnnotation(&template.ObjectMeta, batchv1.JobCompletionIndexAnnotation, "0")
			template.Spec.Hostname = owner.Name + "-0"
		}
	}
	pod, err := controller.GetPodFromTemplate(template, owner, metav1.NewControllerRef(owner, ownerKind))
	if err != nil {
		return nil, "", err
	}
	pod.Name = name
	return pod, prefix, nil
}

// withClaims keeps the template's volumes at their indexes, so that a refusal's field is found in the file.
func withClaims(volumes []corev1.Volume, claims []corev1.PersistentVolumeClaim, pod string) []corev1.Volume {
	for _, claim := range claims {
		volume := corev1.Volume{Name: claim.Name}
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod}
		if i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }); i >= 0 {
			volumes[i] = volume
		} else {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}
