package gpu_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

var sevenSliceModels = []string{"A100-40GB", "A100-80GB", "H100-80GB", "H200", "B200"}

func TestWhatANodePublishes(t *testing.T) {
	for name, tc := range map[string]struct {
		spec                    gpu.Spec
		wantSlices, wantDevices int
		wantFirst               string
	}{
		"whole cards share one slice":                {gpu.Spec{Model: "h100-80gb", Count: 8}, 1, 8, "gpu-0"},
		"Hopper publishes the card and 25 instances": {gpu.Spec{Model: "H100-80GB", Count: 8, Mode: gpu.MIG}, 9, 8 * 26, "gpu-0"},
		"Ampere publishes only the instances":        {gpu.Spec{Model: "A100-40GB", Count: 2, Mode: gpu.MIG}, 3, 2 * 25, "gpu-0-mig-1g10gb-15-0"},
		"an A30 has 13 placements":                   {gpu.Spec{Model: "A30", Count: 1, Mode: gpu.MIG}, 2, 13, "gpu-0-mig-1g6gb-14-0"},
		"a ninth counter set needs a second slice":   {gpu.Spec{Model: "B200", Count: 12, Mode: gpu.MIG}, 14, 12 * 26, "gpu-0"},
		"a layout is moved about until it fits": {
			gpu.Spec{Model: "A100-40GB", Count: 1, Mode: gpu.MIG, Layout: []string{"3g.20gb", "2g.10gb", "2g.10gb"}}, 1, 3, "gpu-0-mig-2g10gb-14-0"},
		"70 fixed instances leave room for taints": {
			gpu.Spec{Model: "A100-40GB", Count: 10, Mode: gpu.MIG, Layout: slices.Repeat([]string{"1g.5gb"}, 7)}, 2, 70, "gpu-0-mig-1g5gb-19-0"},
		"a trace's model needs no catalogue entry": {gpu.Spec{Model: "G2", Count: 8, Mode: gpu.Fractional}, 1, 8, "gpu-0"},
	} {
		t.Run(name, func(t *testing.T) {
			require.Empty(t, tc.spec.Validate())
			published := tc.spec.Slices("n")
			devices := devicesOf(published)
			require.Len(t, published, tc.wantSlices)
			require.Len(t, devices, tc.wantDevices)
			assert.Equal(t, tc.wantDevices, tc.spec.Devices())
			assert.Equal(t, tc.wantFirst, devices[0].Name)
			assert.Equal(t, tc.spec.Count, gpu.CountCards(published))
			assert.Equal(t, published, tc.spec.Slices("n"))

			assert.True(t, slices.IsSortedFunc(published, func(a, b *resourcev1.ResourceSlice) int { return strings.Compare(a.Name, b.Name) }))
			var cards []int
			for _, d := range devices {
				card, ok := gpu.CardOf(d.Name)
				require.True(t, ok)
				cards = append(cards, card)
			}
			assert.IsNonDecreasing(t, cards)
		})
	}
}

func TestUUIDsTieInstancesToTheirCard(t *testing.T) {
	spec := gpu.Spec{Model: "H100-80GB", Count: 2, Mode: gpu.MIG}
	seen := sets.New[string]()
	for _, node := range []string{"a", "b"} {
		published := spec.Slices(node)
		for _, card := range []string{"gpu-0", "gpu-1"} {
			uuid := *deviceNamed(t, published, card).Attributes["uuid"].StringValue
			assert.Regexp(t, `^GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, uuid)
			seen.Insert(uuid)
			instance := deviceNamed(t, published, card+"-mig-1g10gb-me-20-3")
			assert.Equal(t, uuid, *instance.Attributes["parentUUID"].StringValue)
			assert.NotContains(t, instance.Attributes, resourcev1.QualifiedName("uuid"))
		}
	}
	assert.Len(t, seen, 4)
}

func TestHowManyOfEachProfileFitOnACard(t *testing.T) {
	want := map[string][]int{"A30": {4, 1, 2, 1, 1}}
	for _, name := range sevenSliceModels {
		want[name] = []int{7, 1, 4, 3, 2, 1, 1}
	}
	for name, counts := range want {
		model, _ := gpu.Lookup(name)
		require.Len(t, model.Profiles, len(counts))
		for i, profile := range model.Profiles {
			spec := gpu.Spec{Model: name, Count: 1, Mode: gpu.MIG}
			claim := gpu.Request{Profile: profile.Name}.Demand([]gpu.Spec{spec}).Claim
			assert.Equal(t, counts[i], newNode(t, spec).fill(claim), "%s of %s", profile.Name, name)
		}
	}
}

// maximalLayouts finds every set of non-overlapping instances that has no room for another.
func maximalLayouts(devices []resourcev1.Device) (layouts [][]resourcev1.Device) {
	slots := make([]uint, len(devices))
	for i, d := range devices {
		for slot := range 8 {
			if _, ok := d.ConsumesCounters[0].Counters[fmt.Sprint("memory-slice-", slot)]; ok {
				slots[i] |= 1 << slot
			}
		}
	}
	var extend func(from int, taken uint, layout []resourcev1.Device)
	extend = func(from int, taken uint, layout []resourcev1.Device) {
		if !slices.ContainsFunc(slots, func(s uint) bool { return s&taken == 0 }) {
			layouts = append(layouts, slices.Clone(layout))
		}
		for i := from; i < len(devices); i++ {
			if slots[i]&taken == 0 {
				extend(i+1, taken|slots[i], append(layout, devices[i]))
			}
		}
	}
	extend(0, 0, nil)
	return layouts
}

func TestNoCounterForbidsALayoutThatTheHardwareAllows(t *testing.T) {
	want := map[string][2]int{"A30": {5, 4}}
	for _, name := range sevenSliceModels {
		want[name] = [2]int{78, 38}
	}
	for name, counts := range want {
		t.Run(name, func(t *testing.T) {
			spec := gpu.Spec{Model: name, Count: 1, Mode: gpu.MIG}
			layouts := maximalLayouts(slices.DeleteFunc(devicesOf(spec.Slices("n")), func(d resourcev1.Device) bool {
				return profileOf(d) == "card" || strings.HasSuffix(profileOf(d), "+me")
			}))
			mixes := map[string][]string{}
			for _, layout := range layouts {
				n := newNode(t, spec)
				n.slices[1].Spec.Devices = layout
				everything := &resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{
					Name:    "all",
					Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "mig.nvidia.com", AllocationMode: resourcev1.DeviceAllocationModeAll},
				}}}}
				var profiles []string
				for _, d := range layout {
					profiles = append(profiles, profileOf(d))
				}
				slices.Sort(profiles)
				assert.Len(t, n.allocate(everything), len(layout), "%v", profiles)
				assert.LessOrEqual(t, n.parts, int64(gpu.PartsPerCard), "%v", profiles)
				mixes[fmt.Sprint(profiles)] = profiles
			}
			assert.Equal(t, counts, [2]int{len(layouts), len(mixes)})
			for layout := range maps.Values(mixes) {
				spec.Layout = layout
				assert.Empty(t, spec.Validate())
			}
		})
	}
}

func TestInstancesThatExcludeOneAnother(t *testing.T) {
	one := func(profile string) gpu.Request { return gpu.Request{Profile: profile} }
	for name, tc := range map[string]struct {
		model        string
		held         []gpu.Request
		wantRejected gpu.Request
	}{
		"first fit puts a 1g where a 4g must start": {"A100-40GB", []gpu.Request{one("1g.5gb")}, one("4g.20gb")},
		"two 3g leave no memory for a 1g":           {"A100-40GB", []gpu.Request{one("3g.20gb"), one("3g.20gb")}, one("1g.5gb")},
		"one +me excludes a +me of another size":    {"A30", []gpu.Request{one("1g.6gb+me")}, one("2g.12gb+me")},
		"an instance excludes the whole card":       {"H200", []gpu.Request{one("1g.18gb")}, gpu.Request{Count: 1}},
		"the whole card excludes an instance":       {"B200", []gpu.Request{{Count: 1}}, one("1g.23gb")},
	} {
		t.Run(name, func(t *testing.T) {
			fleet := []gpu.Spec{{Model: tc.model, Count: 1, Mode: gpu.MIG}}
			require.NotEmpty(t, newNode(t, fleet[0]).allocate(tc.wantRejected.Demand(fleet).Claim), "it fits an empty card")
			n := newNode(t, fleet[0])
			for _, request := range tc.held {
				require.NotEmpty(t, n.allocate(request.Demand(fleet).Claim))
			}
			assert.Empty(t, n.allocate(tc.wantRejected.Demand(fleet).Claim))
		})
	}
}

func TestSpecMistakes(t *testing.T) {
	mig := func(layout ...string) gpu.Spec {
		return gpu.Spec{Model: "A100-40GB", Count: 1, Mode: gpu.MIG, Layout: layout}
	}
	taint := []resourcev1.DeviceTaint{{Key: "a", Effect: "NoSchedule"}}
	for name, tc := range map[string]struct {
		spec                gpu.Spec
		wantField, wantText string
	}{
		"an unknown model lists the known ones":  {gpu.Spec{Model: "H900", Count: 1}, "model", "H100-80GB"},
		"a trace's model must fit a label":       {gpu.Spec{Model: `a"b`, Count: 1, Mode: gpu.Fractional}, "model", "label"},
		"a node needs a card":                    {gpu.Spec{Model: "L4"}, "count", "1 to 64"},
		"an unknown mode lists the known ones":   {gpu.Spec{Model: "L4", Count: 1, Mode: "mps"}, "mode", "fractional"},
		"an L4 has no MIG":                       {gpu.Spec{Model: "L4", Count: 1, Mode: gpu.MIG, Layout: []string{"1g.5gb"}}, "mode", "A30"},
		"a layout needs MIG mode":                {gpu.Spec{Model: "A30", Count: 1, Layout: []string{"1g.6gb"}}, "layout", "mode: mig"},
		"shares need shared mode":                {gpu.Spec{Model: "L4", Count: 1, Shares: 2}, "shares", "mode: shared"},
		"another card's profile is refused":      {mig("1g.5gb", "1g.18gb"), "layout[1]", "4g.20gb"},
		"a layout may not exceed the memory":     {mig("3g.20gb", "3g.20gb", "1g.5gb"), "layout", "7 compute and 9 memory"},
		"a layout may have only one +me":         {mig("1g.5gb+me", "1g.5gb+me"), "layout", "+me"},
		"a device plugin has nothing to taint":   {gpu.Spec{Model: "L4", Count: 1, Mode: gpu.Plugin, Taints: taint}, "taints", "nodes"},
		"a taint needs one of the three effects": {gpu.Spec{Model: "L4", Count: 1, Taints: []resourcev1.DeviceTaint{{Key: "a"}}}, "taints[0].effect", "NoExecute"},
	} {
		t.Run(name, func(t *testing.T) {
			errs := tc.spec.Validate()
			require.Len(t, errs, 1)
			assert.Equal(t, tc.wantField, errs[0].Field)
			assert.ErrorContains(t, errs[0], tc.wantText)
		})
	}
}
