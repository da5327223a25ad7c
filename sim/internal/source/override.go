package source

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// freeFormKeys name the mappings whose own keys may hold dots.
var freeFormKeys = []string{"labels", "annotations", "nodeSelector", "limits", "requests"}

// Override applies one PATH=VALUE of the --set flag to a mapping. A list's items are addressed by their
// name, or by index. What it writes has the flag as its position. Its error is Problems.
func Override(root *Value, assignment string) error {
	return OverrideAt(root, assignment, Position{File: "--set " + assignment})
}

// OverrideAt is Override for an assignment that was written in a file.
func OverrideAt(root *Value, assignment string, at Position) error {
	path, text, ok := strings.Cut(assignment, "=")
	steps := strings.Split(strings.NewReplacer("[", ".", "]", "").Replace(strings.TrimSpace(path)), ".")
	if !ok || slices.Contains(steps, "") || len(steps) > MaxDepth {
		return Problems{{at, "this is not PATH=VALUE", "write it like --set fleet.h100.count=200"}}
	}
	replacement, err := flagValue(at, strings.TrimSpace(text))
	if err != nil {
		return err
	}
	v := root
	for len(steps) > 0 {
		next, taken := find(v, steps)
		if next == nil && v.Kind == List {
			return Problems{{at, fmt.Sprintf("%s has no item named %s", v.Key, Quote(steps[0])), suggestItem(v, steps[0])}}
		}
		if next == nil {
			next, taken = addField(v, at, steps)
		}
		v, steps = next, steps[taken:]
	}
	replacement.Key = v.Key
	*v = *replacement
	return nil
}

// find takes as many steps as make up the name of one of v's items, since names may hold dots.
func find(v *Value, steps []string) (item *Value, taken int) {
	for taken := len(steps); taken > 0; taken-- {
		name := strings.Join(steps[:taken], ".")
		for _, item := range v.Items {
			if v.Kind == Map && item.Key == name || v.Kind == List && itemName(item) == name {
				return item, taken
			}
		}
	}
	if i, err := strconv.Atoi(steps[0]); v.Kind == List && err == nil && i >= 0 && i < len(v.Items) {
		return v.Items[i], 1
	}
	return nil, 0
}

// addField turns a scalar into a mapping if need be, as for duration.exponential over duration: 10m.
func addField(v *Value, at Position, steps []string) (field *Value, taken int) {
	if v.Kind != Map {
		*v = Value{Position: at, Key: v.Key, Kind: Map}
	}
	taken = 1
	if slices.Contains(freeFormKeys, v.Key) {
		taken = len(steps)
	}
	field = &Value{Position: at, Key: strings.Join(steps[:taken], ".")}
	v.Items = append(v.Items, field)
	return field, taken
}

func itemName(item *Value) string {
	if name := item.Get("name"); name != nil {
		return name.Scalar()
	}
	return item.Get("metadata").Get("name").Scalar()
}

func suggestItem(list *Value, wanted string) string {
	var names []string
	for i, item := range list.Items {
		if name := itemName(item); name != "" {
			names = append(names, name)
		} else {
			names = append(names, strconv.Itoa(i))
		}
	}
	return Suggest(wanted, names)
}

// flagValue reads brackets and quotes as YAML, and anything else as it stands.
func flagValue(at Position, text string) (*Value, error) {
	if text == "" || !strings.ContainsRune(`{["'`, rune(text[0])) {
		return Plain(at, text), nil
	}
	documents, err := Documents("", []byte(text))
	var problems Problems
	if problems.Merge(at, err); len(problems) == 0 && len(documents) != 1 {
		problems.Add(at, "the value is not one YAML value", "write it like 8, [a, b] or {count: 2}")
	}
	for i := range problems {
		problems[i].Position = at
	}
	if len(problems) > 0 {
		return nil, problems
	}
	documents[0].moveTo(at)
	return documents[0], nil
}

func (v *Value) moveTo(at Position) {
	v.Position = at
	for _, item := range v.Items {
		item.moveTo(at)
	}
}
