// Package diff compares Kubernetes objects field by field. It is pure.
package diff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/verdict"
)

// Tree is an object decoded from JSON.
type Tree = map[string]any

// Parse keeps numbers as they were written.
func Parse(data []byte) (Tree, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree Tree
	err := decoder.Decode(&tree)
	return tree, err
}

// Changes lists what turns before into after. Items with names are addressed by them, as in
// spec.containers[name=main], so that a sidecar put in front does not change every container.
func Changes(before, after Tree) []verdict.Change {
	var c changes
	c.maps("", before, after)
	return c
}

type changes []verdict.Change

func (c *changes) add(path string, before, after any) {
	*c = append(*c, verdict.Change{Field: path, Before: valueOf(before), After: valueOf(after)})
}

func (c *changes) values(path string, before, after any) {
	oldMap, wasMap := before.(Tree)
	newMap, isMap := after.(Tree)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	switch {
	case wasMap && isMap, before == nil && len(newMap) > 0, after == nil && len(oldMap) > 0:
		c.maps(path, oldMap, newMap)
	case wasList && isList, before == nil && isList, after == nil && wasList:
		c.lists(path, oldList, newList)
	case !reflect.DeepEqual(before, after):
		c.add(path, before, after)
	}
}

func (c *changes) maps(path string, before, after Tree) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		c.values(child(path, key), before[key], after[key])
	}
}

func (c *changes) lists(path string, before, after []any) {
	oldNames, wasNamed := namesOf(before)
	newNames, isNamed := namesOf(after)
	if !wasNamed || !isNamed {
		c.unnamedLists(path, before, after)
		return
	}
	item := func(name string) string { return path + "[name=" + name + "]" }
	// implied is the order that the additions and removals alone would leave.
	var implied, added []string
	for i, name := range oldNames {
		if j := slices.Index(newNames, name); j >= 0 {
			c.values(item(name), before[i], after[j])
			implied = append(implied, name)
		} else {
			c.add(item(name), before[i], nil)
		}
	}
	for j, name := range newNames {
		if !slices.Contains(oldNames, name) {
			c.add(item(name), nil, after[j])
			added = append(added, name)
		}
	}
	if !slices.Equal(append(implied, added...), newNames) {
		c.add(path+"[*].name", oldNames, newNames)
	}
}

// unnamedLists sets aside what the lists start and end with, and compares the rest by position.
func (c *changes) unnamedLists(path string, before, after []any) {
	start := 0
	for start < min(len(before), len(after)) && reflect.DeepEqual(before[start], after[start]) {
		start++
	}
	for start < min(len(before), len(after)) && reflect.DeepEqual(before[len(before)-1], after[len(after)-1]) {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	for i := start; i < max(len(before), len(after)); i++ {
		item := fmt.Sprintf("%s[%d]", path, i)
		switch {
		case i >= len(before):
			c.add(item, nil, after[i])
		case i >= len(after):
			c.add(item, before[i], nil)
		default:
			c.values(item, before[i], after[i])
		}
	}
}

// namesOf returns false unless every item has a name of its own.
func namesOf(list []any) (names []string, ok bool) {
	for _, item := range list {
		fields, _ := item.(Tree)
		name, _ := fields["name"].(string)
		if name == "" || slices.Contains(names, name) {
			return nil, false
		}
		names = append(names, name)
	}
	return names, true
}

var plainKey = regexp.MustCompile(`^[\w-]+$`)

func child(path, key string) string {
	if !plainKey.MatchString(key) {
		return path + "[" + key + "]"
	}
	return strings.TrimPrefix(path+"."+key, ".")
}

func valueOf(value any) verdict.Value {
	if value == nil {
		return ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // What came from JSON goes back into it.
	return verdict.Value(strings.TrimSpace(text.String()))
}

// Dropped lists the outermost fields that were sent with a value and are missing from what was stored.
func Dropped(sent, stored Tree) []string {
	paths := dropped("", sent, stored)
	slices.Sort(paths)
	return paths
}

func dropped(path string, sent, stored any) (paths []string) {
	switch sent := sent.(type) {
	case Tree:
		kept, _ := stored.(Tree)
		for key, value := range sent {
			switch {
			case kept[key] == nil && !isZero(value):
				paths = append(paths, child(path, key))
			case kept[key] != nil && !isScalar(value):
				paths = append(paths, dropped(child(path, key), value, kept[key])...)
			}
		}
	case []any:
		// Admission appends to lists. One that has shrunk cannot be lined up.
		if kept, _ := stored.([]any); len(kept) >= len(sent) {
			for i, item := range sent {
				paths = append(paths, dropped(fmt.Sprintf("%s[%d]", path, i), item, kept[i])...)
			}
		}
	}
	return paths
}

func isScalar(value any) bool {
	_, isMap := value.(Tree)
	_, isList := value.([]any)
	return !isMap && !isList
}

// isZero is true of what the server may leave out of its answer without having lost anything.
func isZero(value any) bool {
	switch value := value.(type) {
	case Tree:
		for _, inner := range value {
			if !isZero(inner) {
				return false
			}
		}
		return true
	case []any:
		return len(value) == 0
	case json.Number:
		number, err := value.Float64()
		return err == nil && number == 0
	}
	return value == nil || value == "" || value == false
}
