package audit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
)

// checkConstraints judges the claim's constraints, provided that all its devices are known.
func (a *allocation) checkConstraints() []Violation {
	if slices.ContainsFunc(a.grants, func(g *grant) bool { return g.device == nil }) {
		return nil
	}
	var violations []Violation
	for _, constraint := range a.claim.Spec.Devices.Constraints {
		rule, attribute, holds := "matchAttribute", constraint.MatchAttribute, shareAValue
		if attribute == nil {
			rule, attribute, holds = "distinctAttribute", constraint.DistinctAttribute, shareNoValue
		}
		if attribute == nil {
			continue
		}
		grants := a.boundBy(constraint)
		values := make([][]string, len(grants))
		for i, g := range grants {
			values[i] = g.values(*attribute)
		}
		lacking := slices.ContainsFunc(values, func(v []string) bool { return len(v) == 0 })
		if len(grants) > 0 && (lacking || !holds(values)) {
			violations = append(violations, Violation{ConstraintBroken,
				fmt.Sprintf("claim %s breaks its constraint %s %s: %s", a.name, rule, *attribute, describe(grants, values))})
		}
	}
	return violations
}

// boundBy lists the grants under a constraint. Naming a request covers all its subrequests.
func (a *allocation) boundBy(constraint resourcev1.DeviceConstraint) []*grant {
	return slices.DeleteFunc(slices.Clone(a.grants), func(g *grant) bool {
		parent, _, _ := strings.Cut(g.result.Request, "/")
		named := constraint.Requests
		return len(named) > 0 && !slices.Contains(named, g.result.Request) && !slices.Contains(named, parent)
	})
}

// values spells out an attribute, which may be a list. Values of different types never look alike.
func (g *grant) values(name resourcev1.FullyQualifiedName) []string {
	attribute, ok := g.device.Attributes[resourcev1.QualifiedName(name)]
	// A bare name belongs to the domain of the device's driver.
	if bare, inDomain := strings.CutPrefix(string(name), g.result.Driver+"/"); !ok && inDomain {
		attribute = g.device.Attributes[resourcev1.QualifiedName(bare)]
	}
	all := slices.Concat(
		spell(attribute.StringValue, attribute.StringValues, strconv.Quote),
		spell(attribute.IntValue, attribute.IntValues, func(n int64) string { return strconv.FormatInt(n, 10) }),
		spell(attribute.BoolValue, attribute.BoolValues, strconv.FormatBool),
		spell(attribute.VersionValue, attribute.VersionValues, func(v string) string { return "version " + v }),
	)
	slices.Sort(all)
	return slices.Compact(all)
}

func spell[T any](one *T, list []T, format func(T) string) []string {
	if one != nil {
		list = []T{*one}
	}
	spelled := make([]string, len(list))
	for i, value := range list {
		spelled[i] = format(value)
	}
	return spelled
}

func shareAValue(values [][]string) bool  { return mostDevicesWithOneValue(values) == len(values) }
func shareNoValue(values [][]string) bool { return mostDevicesWithOneValue(values) <= 1 }

func mostDevicesWithOneValue(values [][]string) int {
	devices, most := map[string]int{}, 0
	for _, value := range slices.Concat(values...) {
		devices[value]++
		most = max(most, devices[value])
	}
	return most
}

func describe(grants []*grant, values [][]string) string {
	parts := make([]string, len(grants))
	for i, g := range grants {
		parts[i] = g.deviceName() + " has " + strings.Join(values[i], " and ")
		if len(values[i]) == 0 {
			parts[i] = g.deviceName() + " lacks it"
		}
	}
	return strings.Join(parts, ", ")
}
