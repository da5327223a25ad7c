package replay_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The real clock has no one to call the kubelets' decisions, and must end in spite of endless retries.
func TestKubeletFeaturesGiveTheSameCountsOnBothClocks(t *testing.T) {
	const body = `
fleet:
- {name: n, count: 1, cpu: 8, selinux: {filesPerSecond: 1000}, driver: {prepare: 100ms, unprepare: 100ms}, gpu: {model: L4, count: 1}}
images:
  example.com/model:1: {size: 256Mi}
  example.com/gone:1: {missing: true}
manifests:
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late}, provisioner: example.com/disks, volumeBindingMode: WaitForFirstConsumer}
workloads:
- {name: pulls, count: 2, cpu: 1, template: {spec: {hostUsers: false, containers: [{image: "example.com/model:1"}]}}}
- {name: gone, count: 1, cpu: 1, template: {spec: {containers: [{image: "example.com/gone:1"}]}}}
- {name: card, count: 1, cpu: 100m, duration: 100ms, gpu: {count: 1}}
- name: disk
  count: 1
  cpu: 100m
  template:
    spec:
      containers: [{volumeMounts: [{name: data, mountPath: /data}]}]
      volumes:
      - name: data
        ephemeral:
          volumeClaimTemplate:
            metadata: {annotations: {fleetsim.io/files: "100"}}
            spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- {name: grows, count: 1, cpu: 1}
- {name: by-hand, count: 1, cpu: 9, template: {spec: {nodeName: n-0}}}
events:
- {after: grows, resize: {workload: grows, cpu: 2}}
- {after: grows, resize: {workload: gone, cpu: 7}}
`
	for _, clock := range []string{"real", "virtual"} {
		t.Run(clock, func(t *testing.T) {
			t.Parallel()
			r := play(t, body, "clock="+clock).result
			assert.Equal(t, []int{4, 1, 1, 1}, []int{r.Pods.Running, r.Pods.Pending, r.Pods.Succeeded, r.Pods.Failed})
			assert.Equal(t, int64(256<<20), r.Images.BytesPulled)
			assert.Equal(t, 2, r.UserNamespaces.Isolated)
			assert.Equal(t, []int{1, 1}, []int{r.Resizes.Applied, r.Resizes.Deferred})
			assert.Equal(t, 1, r.Kubelet.Rejected)
			assert.Equal(t, int64(100), r.SELinux.Files)
			require.Len(t, r.Pending, 1)
			assert.Contains(t, r.Pending[0].Detail, "not found")
		})
	}
}
