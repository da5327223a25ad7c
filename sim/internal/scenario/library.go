package scenario

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetsim/fleetsim/fixtures"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const maxCopies = 1_000

func isLibraryItem(v *source.Value) bool { return v.Get("library") != nil && v.Get("kind") == nil }

// libraryNames reads the name of one policy of the library, or a list of them, and leaves out the wrong ones.
func (p *parser) libraryNames(v *source.Value) (names []string) {
	known := fixtures.PolicyNames()
	if v != nil && v.Kind == source.List && len(v.Items) == 0 {
		p.Add(v.Position, "library is empty", "name some of "+strings.Join(known, ", "))
	}
	for _, item := range source.OneOrMore(v) {
		switch name := item.Scalar(); {
		case !slices.Contains(known, name):
			p.Add(item.Position, "the policy library does not have "+item.Describe(), source.Suggest(name, known))
		case slices.Contains(names, name):
			p.Add(item.Position, "the policy "+name+" is listed twice", "keep one of them")
		default:
			names = append(names, name)
		}
	}
	return names
}

// onlyNamespace reads the namespace to which a policy or webhook is confined.
func (p *parser) onlyNamespace(v *source.Value) string {
	name := p.String(v)
	if v != nil && len(validation.IsDNS1123Label(name)) > 0 {
		p.Add(v.Position, v.Describe()+" cannot be the name of a namespace", "use up to 63 lower-case letters, digits and dashes")
		return ""
	}
	return name
}

// libraryObjects gives the policies and bindings of a manifest such as {library: sidecar}.
func (p *parser) libraryObjects(v *source.Value) (objects []manifest.Object) {
	p.Mapping(v, "a library policy", keysIn[libraryForm]()...)
	copies, namespace := p.count(v.Get("copies"), 1, maxCopies), p.onlyNamespace(v.Get("namespace"))
	for _, policy := range p.libraryNames(v.Get("library")) {
		text, _ := fixtures.Policy(policy)
		for i := range copies {
			name := policy
			if namespace != "" {
				name += "." + namespace
			}
			if i > 0 {
				name += fmt.Sprint("-", i+1)
			}
			objects = append(objects, p.libraryCopy(v.Position, text, name, namespace)...)
		}
	}
	return objects
}

func (p *parser) libraryCopy(at source.Position, text []byte, name, namespace string) (objects []manifest.Object) {
	documents, err := source.Documents(at.File, text)
	p.Merge(at, err)
	for _, document := range documents {
		changes := []string{"metadata.name=" + name}
		if strings.HasSuffix(document.Get("kind").Scalar(), "Binding") {
			changes = append(changes, "spec.policyName="+name)
			if namespace != "" {
				changes = append(changes, fmt.Sprintf("spec.matchResources.namespaceSelector.matchLabels={%q: %q}", corev1.LabelMetadataName, namespace))
			}
		}
		for _, change := range changes {
			p.Merge(at, source.OverrideAt(document, change, at))
		}
		for _, object := range p.manifests.Objects(document) {
			// The user has no file to look at but the scenario.
			object.Position, object.Outline = at, nil
			objects = append(objects, object)
		}
	}
	return objects
}
