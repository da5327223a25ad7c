package simtest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fleetsim/fleetsim/sim/simtest"
)

const stagedPools = `fleet:
- {name: staged, count: 1, kubelet: kwok}
- {name: modelled, count: 1}
workloads:
- {name: staged, count: 1, template: {spec: {nodeSelector: {fleetsim.io/pool: staged}}}}
- {name: modelled, count: 1, template: {spec: {nodeSelector: {fleetsim.io/pool: modelled}}}}
`

func stage(name, kind, selector, status string) string {
	return "- {apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: " + name + "}, spec: {resourceRef: {apiGroup: v1, kind: " + kind + "}, " +
		"selector: {matchExpressions: [" + selector + "]}, next: {statusTemplate: '" + status + "'}}}\n"
}

const (
	isPending = "{key: .status.phase, operator: In, values: [Pending]}"
	isRunning = "{key: .status.phase, operator: In, values: [Running]}"
	isBroken  = `{key: .metadata.labels.broken, operator: Exists}, {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: In, values: ["True"]}`
)

func startStaged(t *testing.T, body string) (*simtest.Cluster, kubernetes.Interface) {
	cluster := simtest.Start(t, simtest.Scenario(t, header+body))
	return cluster, kubernetes.NewForConfigOrDie(cluster.Config())
}

func awaitPhase(t *testing.T, client kubernetes.Interface, name string, phase corev1.PodPhase) (pod *corev1.Pod) {
	t.Helper()
	require.Eventually(t, func() bool {
		var err error
		pod, err = client.CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{})
		return err == nil && pod.Status.Phase == phase
	}, time.Minute, 20*time.Millisecond, "pod %s never became %s", name, phase)
	return pod
}

func TestAPoolWithNoStagesOfItsOwnGetsKWOKsFastOnes(t *testing.T) {
	_, client := startStaged(t, stagedPools)
	assert.Regexp(t, `^100\.64\.`, awaitPhase(t, client, "staged-0", corev1.PodRunning).Status.PodIP)
	assert.Regexp(t, `^10\.128\.`, awaitPhase(t, client, "modelled-0", corev1.PodRunning).Status.PodIP)
}

func TestUsersStagesActOnPodsOfTheirPoolsNodesAndOtherKinds(t *testing.T) {
	cluster, client := startStaged(t, stagedPools+"manifests:\n"+
		stage("crash", "Pod", isPending, "phase: Failed")+
		stage("break", "Node", isBroken, `conditions: [{type: Ready, status: "False"}]`)+
		stage("balance", "Service", "{key: .status.loadBalancer.ingress, operator: DoesNotExist}, {key: .spec.type, operator: In, values: [LoadBalancer]}",
			"loadBalancer: {ingress: [{hostname: lb.example.com}]}")+
		"- {apiVersion: v1, kind: Service, metadata: {name: front}, spec: {type: LoadBalancer, ports: [{port: 80}]}}\n")
	awaitPhase(t, client, "staged-0", corev1.PodFailed)
	awaitPhase(t, client, "modelled-0", corev1.PodRunning)
	_, err := client.CoreV1().Nodes().Patch(t.Context(), "modelled-0", "application/merge-patch+json", []byte(`{"metadata": {"labels": {"broken": ""}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		service, err := client.CoreV1().Services("default").Get(t.Context(), "front", metav1.GetOptions{})
		return err == nil && len(service.Status.LoadBalancer.Ingress) == 1 && !cluster.Status().Nodes[0].Ready
	}, time.Minute, 20*time.Millisecond)
	cluster.Settle()
	assert.Contains(t, cluster.Status().Nodes[0].Taints, "node.kubernetes.io/not-ready:NoSchedule")
}

func TestPodStagesActBesideTheModelWhereNoPoolHandsOver(t *testing.T) {
	_, client := startStaged(t, "fleet: [{name: cpu, count: 1}]\nworkloads: [{name: job, count: 1}]\nmanifests:\n"+stage("finish", "Pod", isRunning, "phase: Succeeded"))
	awaitPhase(t, client, "job-0", corev1.PodSucceeded)
}

func TestStagesThatCannotPlayAreRefused(t *testing.T) {
	const fleet = "fleet: [{name: cpu, count: 1}]\nuntil: 1s\nmanifests:\n"
	for name, test := range map[string]struct{ body, want string }{
		"the virtual clock has no stages":  {"clock: virtual\n" + stagedPools, "scenario.yaml:6"},
		"a run with stages needs an end":   {stagedPools, "set `until`"},
		"a selector must compile":          {fleet + stage("bad", "Pod", "{key: '.status[', operator: Exists}", ""), "matchExpressions[0]"},
		"the kind must be one that exists": {fleet + stage("bad", "Pods", isPending, ""), "does not serve"},
	} {
		t.Run(name, func(t *testing.T) { assert.Contains(t, failuresOf(t, test.body), test.want) })
	}
}

func TestAStageThatFailsIsAFindingOfARun(t *testing.T) {
	r := simtest.Run(t, simtest.Scenario(t, header+"until: 3s\n"+stagedPools+"manifests:\n"+stage("nosy", "Pod", isPending, `phase: {{ env "HOME" }}`)))
	assert.True(t, r.Capped)
	assert.Contains(t, fmt.Sprint(r.Findings), "cannot read this machine's environment")
}
