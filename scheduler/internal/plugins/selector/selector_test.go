package selector

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	dracel "k8s.io/dynamic-resource-allocation/cel"
)

func randomDevice(r *rand.Rand) *resourceapi.Device {
	d := &resourceapi.Device{
		Attributes:               map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{},
		Capacity:                 map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{},
		AllowMultipleAllocations: new(r.IntN(2) == 0),
	}
	values := []resourceapi.DeviceAttribute{{StringValue: new("1")}, {StringValue: new("y")}, {IntValue: new(int64(1))}, {BoolValue: new(true)}, {VersionValue: new("1.0.0")}}
	for _, name := range []resourceapi.QualifiedName{"x", "y"} {
		name = []resourceapi.QualifiedName{"", "a.io/", "b.io/"}[r.IntN(3)] + name
		if r.IntN(4) > 0 {
			d.Attributes[name] = values[r.IntN(len(values))]
		}
		if r.IntN(4) > 0 {
			d.Capacity[name] = resourceapi.DeviceCapacity{Value: *resource.NewQuantity(r.Int64N(3), resource.DecimalSI)}
		}
	}
	if r.IntN(20) == 0 {
		d.Attributes["list"] = resourceapi.DeviceAttribute{IntValues: []int64{1}}
	}
	return d
}

func TestRememberedOutcomesAreUpstreams(t *testing.T) {
	for expression, wantOpaque := range map[string]bool{
		"device.driver == 'a.io' && device.allowMultipleAllocations": false,
		"A.x == '1'":                false,
		"A['x'] == 1 || A.y == 'y'": false,
		"has(A.x) && !('y' in A)":   false,
		"A.?x.orValue('y') == 'y'":  false,
		"A[?'x'].hasValue()":        false,
		"device.capacity['a.io'].x.isGreaterThan(quantity('1'))":                     false,
		"cel.bind(a, A, a.x == a.y)":                                                 false,
		"cel.bind(d, device, cel.bind(a, d.attributes['a.io'], a.x == '1'))":         false,
		"[1].all(device, device == 1) && A.x == 1":                                   true,
		"cel.bind(a, A, a).x == '1'":                                                 true,
		"A[A.x] == 'y'":                                                              true,
		"size(A) == 1":                                                               true,
		"A.exists(name, name == 'y')":                                                true,
		"device.attributes[device.driver].x == '1'":                                  true,
		"device.attributes.exists(domain, domain == 'b.io')":                         true,
		"(device.allowMultipleAllocations ? A : device.attributes['b.io']).x == '1'": true,
	} {
		t.Run(expression, func(t *testing.T) {
			compiled := dracel.NewCache(1, dracel.Features{EnableConsumableCapacity: true}).
				GetOrCompile(strings.NewReplacer("Allocations", "Allocations", "A", "device.attributes['a.io']").Replace(expression))
			require.Nil(t, compiled.Error)
			s, r, seen := New(compiled), rand.New(rand.NewPCG(1, 0)), map[Outcome]bool{}
			assert.Equal(t, wantOpaque, s.opaque)
			for range 1000 {
				driver, device := []string{"a.io", "b.io"}[r.IntN(2)], randomDevice(r)
				want := s.run(driver, device)
				require.Equal(t, want, s.Evaluate(driver, device, Scalar(device)), "driver %s, device %v", driver, device)
				seen[want] = true
			}
			assert.Len(t, seen, 3, "the devices should match, not match and fail")
		})
	}
}
