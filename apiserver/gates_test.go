package apiserver

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
)

// inOwnProcess runs the test in a child process, because gates cannot be unset.
func inOwnProcess(t *testing.T, test func()) {
	const marker = "FLEETSIM_TEST_OWN_PROCESS"
	if os.Getenv(marker) != "" {
		test()
		return
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", pattern)
	child.Env = append(os.Environ(), marker+"=1")
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
}

func TestGatesAndVersionsDecideWhatIsServed(t *testing.T) {
	const (
		taintRules = "resource.k8s.io/v1beta2/devicetaintrules"
		podGroups  = "scheduling.k8s.io/v1alpha2/podgroups"
		claims     = "resource.k8s.io/v1/resourceclaims"
		policies   = "admissionregistration.k8s.io/v1/mutatingadmissionpolicies"
	)
	tests := []struct {
		name             string
		emulated         string
		gates            []string
		served, unserved []string
	}{
		{name: "by default no gated API is served", served: []string{claims, policies}, unserved: []string{taintRules, podGroups}},
		{
			name: "each gate brings its API",
			gates: []string{
				"DRADeviceTaintRules", "GenericWorkload", "GangScheduling", "DRAResourcePoolStatus", "ClusterTrustBundle",
				"PodCertificateRequest", "StorageVersionMigrator", "CoordinatedLeaderElection", "StorageVersionAPI",
			},
			served: []string{
				taintRules, podGroups, policies, "resource.k8s.io/v1alpha3/resourcepoolstatusrequests",
				"certificates.k8s.io/v1beta1/clustertrustbundles", "certificates.k8s.io/v1beta1/podcertificaterequests",
				"storagemigration.k8s.io/v1beta1/storageversionmigrations", "coordination.k8s.io/v1beta1/leasecandidates",
				"internal.apiserver.k8s.io/v1alpha1/storageversions",
			},
			unserved: []string{"resource.k8s.io/v1beta2/resourceslices"},
		},
		{name: "1.35 has claims but no mutating policies", emulated: "1.35", served: []string{claims}, unserved: []string{policies}},
		{name: "1.35 serves the rules that its gate asks for", emulated: "1.35", gates: []string{"DRADeviceTaints", "DRADeviceTaintRules"}, served: []string{taintRules}},
		{name: "1.34 has mutating policies behind their gate", emulated: "1.34", gates: []string{"MutatingAdmissionPolicy"}, served: []string{claims, policies}},
		{name: "1.33 has neither claims nor mutating policies", emulated: "1.33", unserved: []string{claims, policies}},
		{name: "1.33 has both behind gates", emulated: "1.33", gates: []string{"DynamicResourceAllocation", "MutatingAdmissionPolicy"}, served: []string{claims, policies}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			inOwnProcess(t, func() {
				gates := map[string]bool{}
				for _, gate := range test.gates {
					gates[gate] = true
				}
				c := ownCluster(t, Config{Shortcuts: true, EmulatedVersion: test.emulated, FeatureGates: gates})
				list := func(api string) error {
					version, err := schema.ParseGroupVersion(path.Dir(api))
					require.NoError(t, err)
					_, err = c.dynamic.Resource(version.WithResource(path.Base(api))).List(t.Context(), metav1.ListOptions{})
					return err
				}
				for _, api := range test.served {
					assert.NoError(t, list(api), api)
				}
				for _, api := range test.unserved {
					assert.ErrorContains(t, list(api), "could not find the requested resource", api)
				}
				if list(claims) == nil && list(policies) == nil {
					c.apply(t, "", libraryPolicy(t, "user-namespaces"))
					require.NoError(t, runPod(t.Context(), c.admin, c.newNamespace(t, nil), "pod"))
					assert.True(t, c.takeAdmissions()[0].Policies[0].Mutated)
				}
				if test.emulated != "" {
					version, err := c.admin.Discovery().ServerVersion()
					require.NoError(t, err)
					assert.Equal(t, test.emulated, version.EmulationMajor+"."+version.EmulationMinor)
				}
			})
		})
	}
}

func TestBadGatesAreRefusedAndLeaveNoTrace(t *testing.T) {
	tests := []struct {
		name, emulated, gate string
		value                bool
		reason               string
	}{
		{"an unknown gate", "", "DRATeleport", true, "no such gate"},
		{"a locked gate", "", "UserNamespacesSupport", false, "locked to true"},
		{"a gate newer than the emulated version", "1.33", "GenericWorkload", true, "does not exist yet in the emulated version 1.33"},
		{"a gate without the one it depends on", "", "GangScheduling", true, "GenericWorkload"},
	}
	for _, test := range tests {
		t.Run(test.name+" is named", func(t *testing.T) {
			gates := map[string]bool{test.gate: test.value, "CoordinatedLeaderElection": true}
			_, err := Start(t.Context(), Config{Dir: t.TempDir(), EmulatedVersion: test.emulated, FeatureGates: gates})
			var refused *GateError
			require.ErrorAs(t, err, &refused)
			assert.Equal(t, test.gate, refused.Gate)
			assert.Contains(t, refused.Reason, test.reason)
			assert.False(t, utilfeature.DefaultFeatureGate.Enabled("CoordinatedLeaderElection"))
			assert.Equal(t, "1.36", utilfeature.DefaultMutableFeatureGate.EmulationVersion().String())
		})
	}
	t.Run("a version out of range lists those that work", func(t *testing.T) {
		_, err := Start(t.Context(), Config{Dir: t.TempDir(), EmulatedVersion: "1.32"})
		assert.ErrorContains(t, err, "1.33, 1.34, 1.35, 1.36")
	})
}
