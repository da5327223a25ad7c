package importer

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/fleetsim/fleetsim/sim/internal/importer/snapshot"
)

// cluster is the objects of the dumps, and what has been done to them.
type cluster struct {
	// objects is keyed by kind, which is also the name of the Go type.
	objects map[string]map[cache.ObjectName]object
	// read counts the objects of the dumps, imported or not.
	read  int
	notes map[topic]*subjects
	// annotations counts those that were dropped, by key.
	annotations map[string]int
}

func newCluster() *cluster {
	c := &cluster{objects: map[string]map[cache.ObjectName]object{}, notes: map[topic]*subjects{}, annotations: map[string]int{}}
	for _, k := range kinds {
		c.objects[k.Kind] = map[cache.ObjectName]object{}
	}
	return c
}

func kindOf(o object) string { return reflect.TypeOf(o).Elem().Name() }

func id(o object) string { return cache.MetaObjectToName(o).String() }

func (c *cluster) put(o object) (replaced bool) {
	ofKind, name := c.objects[kindOf(o)], cache.MetaObjectToName(o)
	_, replaced = ofKind[name]
	ofKind[name] = o
	return replaced
}

// leaveOut removes an object. why completes "left out, because".
func (c *cluster) leaveOut(o object, why string) {
	delete(c.objects[kindOf(o)], cache.MetaObjectToName(o))
	c.note(skipped, kindOf(o)+" objects left out, because "+why, id(o))
}

// assume adds an object that the dumps lack. how completes "made".
func (c *cluster) assume(o object, how string) {
	c.put(o)
	c.note(assumed, kindOf(o)+" objects missing from the dump were made "+how, id(o))
}

// find returns nil for an object that is not there.
func find[T object](c *cluster, namespace, name string) T {
	var found T
	found, _ = c.objects[kindOf(found)][cache.NewObjectName(namespace, name)].(T)
	return found
}

// all lists the objects of a type as sorted does.
func all[T object](c *cluster) (found []T) {
	var zero T
	for _, o := range c.sorted(kindOf(zero)) {
		found = append(found, o.(T))
	}
	return found
}

// sorted lists a kind by namespace and name. Pods go oldest first, which is their order in the queue.
func (c *cluster) sorted(kind string) []object {
	return slices.SortedFunc(maps.Values(c.objects[kind]), func(a, b object) int {
		age := 0
		if kind == "Pod" {
			age = a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
		}
		return cmp.Or(age, cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// The kinds of finding.
const (
	skipped = "skippedObject"
	assumed = "assumedObject"
	changed = "changedObject"
)

type topic struct{ kind, what string }

// subjects is how many things a note is about, and the first of them.
type subjects struct {
	count int
	first []string
}

const namesShown = 3

func (c *cluster) note(kind, what, subject string) {
	s := c.notes[topic{kind, what}]
	if s == nil {
		s = &subjects{}
		c.notes[topic{kind, what}] = s
	}
	if s.count++; len(s.first) < namesShown {
		s.first = append(s.first, subject)
	}
}

func (c *cluster) findings() []snapshot.Finding {
	findings := []snapshot.Finding{}
	for t, s := range c.notes {
		names := strings.Join(s.first, ", ")
		if s.count > len(s.first) {
			names += fmt.Sprintf(" and %d more", s.count-len(s.first))
		}
		findings = append(findings, snapshot.Finding{Kind: t.kind, Message: t.what + ": " + names})
	}
	if len(c.annotations) > 0 {
		const keysShown = 8
		keys := slices.SortedFunc(maps.Keys(c.annotations), func(a, b string) int {
			return cmp.Or(cmp.Compare(c.annotations[b], c.annotations[a]), cmp.Compare(a, b))
		})
		message := "annotations left out, because they can hold whole manifests: " + strings.Join(keys[:min(len(keys), keysShown)], ", ")
		if len(keys) > keysShown {
			message += fmt.Sprintf(" and %d more", len(keys)-keysShown)
		}
		findings = append(findings, snapshot.Finding{Kind: changed, Message: message})
	}
	slices.SortFunc(findings, func(a, b snapshot.Finding) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Message, b.Message))
	})
	return findings
}
