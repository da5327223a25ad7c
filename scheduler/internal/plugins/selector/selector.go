// Package selector evaluates a CEL device selector with upstream's evaluator, once for each
// combination of the values that the expression can read rather than once for each device.
package selector

import (
	"context"
	"strconv"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	dracel "k8s.io/dynamic-resource-allocation/cel"
)

// Outcome is what a selector says of one device.
type Outcome uint8

const (
	Match Outcome = iota
	Mismatch
	Failure // the expression does not compile, or raises an error on the device
)

// maxRemembered bounds the memo of an expression that reads something unique, such as a UUID.
const maxRemembered = 4096

// Selector is one expression. It is safe for concurrent use.
type Selector struct {
	compiled dracel.CompilationResult
	reads    []read
	opaque   bool // it may read anything

	mutex    sync.Mutex
	outcomes map[string]Outcome
}

// New analyses a compiled expression.
func New(compiled dracel.CompilationResult) *Selector {
	s := &Selector{compiled: compiled, outcomes: map[string]Outcome{}}
	if compiled.Error == nil {
		s.reads, s.opaque = readsOf(compiled)
	}
	return s
}

// Evaluate returns the outcome for one device of the driver. Set scalar only if Scalar holds for the device.
func (s *Selector) Evaluate(driver string, device *resourceapi.Device, scalar bool) Outcome {
	if s.compiled.Error != nil {
		return Failure
	}
	if s.opaque || !scalar {
		return s.run(driver, device)
	}
	var buffer [256]byte
	key := s.appendKey(buffer[:0], driver, device)
	s.mutex.Lock()
	outcome, known := s.outcomes[string(key)]
	s.mutex.Unlock()
	if known {
		return outcome
	}
	outcome = s.run(driver, device)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.outcomes) < maxRemembered {
		s.outcomes[string(key)] = outcome
	}
	return outcome
}

// Scalar reports whether every attribute has a single value. Any other attribute can fail an
// expression that never reads it (DeviceMatches in dynamic-resource-allocation/cel/compile.go).
func Scalar(device *resourceapi.Device) bool {
	for _, a := range device.Attributes {
		if a.StringValue == nil && a.IntValue == nil && a.VersionValue == nil && a.BoolValue == nil {
			return false
		}
	}
	return true
}

func (s *Selector) run(driver string, device *resourceapi.Device) Outcome {
	// The outcome outlives the caller, so it must not be cut short. CEL's cost limit bounds the time.
	matches, _, err := s.compiled.DeviceMatches(context.Background(), dracel.Device{
		Driver:                   driver,
		AllowMultipleAllocations: device.AllowMultipleAllocations,
		Attributes:               device.Attributes,
		Capacity:                 device.Capacity,
	})
	switch {
	case err != nil:
		return Failure
	case matches:
		return Match
	}
	return Mismatch
}

func (s *Selector) appendKey(key []byte, driver string, device *resourceapi.Device) []byte {
	key = appendText(key, 'd', driver)
	key = strconv.AppendBool(key, device.AllowMultipleAllocations != nil && *device.AllowMultipleAllocations)
	for _, r := range s.reads {
		key = appendValue(key, device, r.capacity, r.qualified)
		if r.domain == driver {
			key = appendValue(key, device, r.capacity, r.bare)
		}
	}
	return key
}

func appendValue(key []byte, device *resourceapi.Device, capacity bool, name resourceapi.QualifiedName) []byte {
	if capacity {
		if c, found := device.Capacity[name]; found {
			return appendText(key, 'q', c.Value.String())
		}
		return append(key, '-')
	}
	switch a := device.Attributes[name]; {
	case a.IntValue != nil:
		return append(strconv.AppendInt(append(key, 'i'), *a.IntValue, 10), ';')
	case a.BoolValue != nil:
		return strconv.AppendBool(append(key, 'b'), *a.BoolValue)
	case a.StringValue != nil:
		return appendText(key, 's', *a.StringValue)
	case a.VersionValue != nil:
		return appendText(key, 'v', *a.VersionValue)
	}
	return append(key, '-')
}

func appendText(key []byte, kind byte, text string) []byte {
	key = strconv.AppendInt(append(key, kind), int64(len(text)), 10)
	return append(append(key, ':'), text...)
}
