package scenario

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const apiVersion = "fleetsim/v1"

// anchorPrefix starts the top-level keys that are not read, as a home for anchors.
const anchorPrefix = "x-"

// ignoredInput is the kind of the note about a part of a scenario that has no effect.
const ignoredInput = "ignoredInput"

const sizeFix = "move inline objects to files of their own, and long lists of workloads to a trace"

// Load reads a scenario file and all that it names. Its error is source.Problems, with every mistake.
func Load(path string, options Options) (*Scenario, error) {
	data, err := source.ReadUpTo(options.Files, path, MaxFileSize, sizeFix)
	if err != nil {
		var problems source.Problems
		problems.Merge(source.Position{}, err)
		return nil, problems
	}
	return Parse(path, data, filepath.Dir(path), options)
}

// Parse is Load for a file's contents. Problems are reported under name, and paths start from baseDir.
func Parse(name string, data []byte, baseDir string, options Options) (*Scenario, error) {
	p := &parser{options: options, baseDir: baseDir, s: &Scenario{File: name}, manifests: manifest.Loader{Files: options.Files}}
	if root := p.document(name, data); root != nil {
		p.scenario(root)
		p.checkReferences()
		p.checkLimits()
		p.checkObjects()
		p.checkOwnWebhooks()
		p.checkFeatures()
		p.checkImages()
		p.checkKubeletAnnotations()
	}
	if err := append(p.Problems, p.manifests.Problems...).Err(); err != nil {
		return nil, err
	}
	p.s.Notes = append(p.s.Notes, p.manifests.Notes...)
	return p.s, nil
}

// parser fills in a Scenario. It goes on after a mistake, with a harmless value in its place.
type parser struct {
	source.Reader
	options   Options
	baseDir   string
	s         *Scenario
	manifests manifest.Loader

	// These hold the source of each pool and event, by index, to place problems that are found later.
	poolValues, actionValues []*source.Value
	// broken names the pools with mistakes. What refers to them is not judged by their stand-in values.
	broken         map[string]bool
	imagePositions map[string]source.Position
}

func (p *parser) note(at source.Position, format string, args ...any) {
	p.s.Notes = append(p.s.Notes, Note{Kind: ignoredInput, Message: at.String() + ": " + fmt.Sprintf(format, args...)})
}

// document returns the scenario's mapping with the overrides applied, or nil.
func (p *parser) document(name string, data []byte) *source.Value {
	const start = "start with apiVersion: " + apiVersion + " and kind: Scenario; `fleetsim scenarios quickstart` prints an example"
	top := source.Position{File: name, Line: 1}
	if len(data) > MaxFileSize {
		p.Add(top, fmt.Sprintf("the scenario is larger than the limit of %d MiB", MaxFileSize>>20), sizeFix)
		return nil
	}
	documents, err := source.Documents(name, data)
	p.Merge(top, err)
	if len(documents) == 0 {
		if err == nil {
			p.Add(top, "the file is empty", start)
		}
		return nil
	}
	root := documents[0]
	if kind := root.Get("kind").Scalar(); root.Kind != source.Map {
		p.Add(root.Position, "this is "+root.Describe()+", not a scenario", start)
		return nil
	} else if kind != "" && kind != "Scenario" && !strings.HasPrefix(root.Get("apiVersion").Scalar(), "fleetsim") {
		p.Add(root.Get("kind").Position, fmt.Sprintf("this is a %s, not a scenario", source.Quote(kind)), "list this file under manifests in a scenario; "+start)
		return nil
	}
	if len(documents) > 1 {
		p.Add(documents[1].Position, "a scenario file holds one document, and this is a second", "list Kubernetes objects under manifests, and give each scenario its own file")
	}
	root.Items = slices.DeleteFunc(root.Items, func(field *source.Value) bool { return strings.HasPrefix(field.Key, anchorPrefix) })
	for _, assignment := range p.options.Set {
		p.Merge(top, source.Override(root, assignment))
	}
	p.applyAlternative(root)
	return root
}

func (p *parser) scenario(v *source.Value) {
	const what = "the scenario"
	p.Mapping(v, what, keysIn[scenarioForm]()...)
	source.Choice(&p.Reader, p.Require(v, what, "apiVersion", apiVersion), "", formatVersions...)
	source.Choice(&p.Reader, p.Require(v, what, "kind", "Scenario"), "", fileKinds...)

	s := p.s
	s.Keys = keysOf(v)
	s.Name = cmp.Or(p.String(v.Get("name")), strings.TrimSuffix(filepath.Base(s.File), filepath.Ext(s.File)))
	s.Description = strings.TrimSpace(p.String(v.Get("description")))
	s.Clock = source.Choice(&p.Reader, v.Get("clock"), RealClock, clocks...)
	s.Audit = source.Choice(&p.Reader, v.Get("audit"), AuditFail, audits...)
	s.Seed = p.Int(v.Get("seed"), 1, math.MinInt64, math.MaxInt64)
	if p.options.Seed != nil {
		s.Seed = *p.options.Seed
	}
	if until := v.Get("until"); until != nil {
		s.Until = new(cmp.Or(p.positiveDuration(until), MaxTime))
	}
	p.cluster(v.Get("cluster"))
	p.peer(v.Get("cluster"))
	p.scheduler(v.Get("scheduler"))
	p.imported(v.Get("import"))
	p.registry(v.Get("images"), v.Get("registry"))
	p.fleet(v.Get("fleet"))
	s.Manifests = p.objects(v.Get("manifests"))
	p.webhooks(v.Get("webhooks"))
	p.workloads(v.Get("workloads"))
	s.Tokens, s.Reads = p.tokens(v.Get("tokens")), p.reads(v.Get("reads"))
	for _, item := range p.List(v.Get("events")) {
		p.event(item)
	}
	s.Expect = p.expectations(v.Get("expect"))
	p.plan(v.Get("plan"))
}

func (p *parser) cluster(v *source.Value) {
	p.Mapping(v, "cluster", keysIn[clusterForm]()...)
	version := v.Get("emulatedVersion")
	if version != nil {
		version.Text = strings.TrimPrefix(version.Text, "v")
	}
	p.s.Cluster = Cluster{
		EmulatedVersion: source.Choice(&p.Reader, version, "1.36", emulatedVersions...),
		ClientLimits:    source.Choice(&p.Reader, v.Get("clientLimits"), LiftedLimits, clientLimits...),
		Shortcuts:       p.Bool(v.Get("shortcuts"), true),
		CallWebhooks:    p.Bool(v.Get("callWebhooks"), false),
		Signer:          p.signer(v.Get("signer")),
		Gates:           map[string]Gate{},
	}
	for _, gate := range p.Entries(v.Get("featureGates")) {
		p.s.Cluster.Gates[gate.Key] = Gate{gate.Position, p.Bool(gate, true)}
	}
}

func (p *parser) scheduler(v *source.Value) {
	const configKind = "KubeSchedulerConfiguration"
	p.Mapping(v, "scheduler", keysIn[schedulerForm]()...)
	p.s.Scheduler.Profile = source.Choice(&p.Reader, v.Get("profile"), Indexed, profiles...)
	config := v.Get("config")
	if config != nil && config.Kind != source.Map {
		config = p.onlyDocument(config)
	}
	if config == nil {
		return
	}
	if config.Get("kind").Scalar() != configKind {
		p.Add(cmp.Or(config.Get("kind"), config).Position, "this is not a "+configKind, "start it with apiVersion: kubescheduler.config.k8s.io/v1 and kind: "+configKind)
	}
	p.s.Scheduler.Config, p.s.Scheduler.ConfigPosition, p.s.Scheduler.ConfigOutline = config.JSON(), config.Position, config.Outline()
}

// onlyDocument reads the file that v names, or returns nil.
func (p *parser) onlyDocument(v *source.Value) *source.Value {
	path, data, ok := p.file(v)
	if !ok {
		return nil
	}
	documents, err := source.Documents(path, data)
	if p.Merge(v.Position, err); err == nil && len(documents) != 1 {
		p.Add(v.Position, fmt.Sprintf("%s holds %d documents", path, len(documents)), "give it exactly one")
	}
	if len(documents) == 0 {
		return nil
	}
	return documents[0]
}

// path resolves the path that v holds, or returns an empty string.
func (p *parser) path(v *source.Value) string {
	path := p.String(v)
	switch {
	case path == "" && v != nil && v.Kind == source.String:
		p.Add(v.Position, "the path is empty", "name a file")
	case strings.Contains(path, "://"):
		p.Add(v.Position, source.Quote(path)+" is a URL, and a run uses no network", "download it, and give the file's path")
		return ""
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.baseDir, strings.ReplaceAll(path, `\`, "/"))
}

func (p *parser) file(v *source.Value) (path string, data []byte, ok bool) {
	if path = p.path(v); path == "" {
		return "", nil, false
	}
	data, err := source.ReadFile(p.options.Files, path)
	p.Merge(v.Position, err)
	return path, data, err == nil
}

// objects reads a list of files, folders, library policies and inline objects.
func (p *parser) objects(v *source.Value) []manifest.Object {
	var objects []manifest.Object
	for _, item := range source.OneOrMore(v) {
		if isLibraryItem(item) {
			objects = append(objects, p.libraryObjects(item)...)
		} else if item.Kind == source.Map || item.Kind == source.List {
			objects = append(objects, p.manifests.Objects(item)...)
		} else if path := p.path(item); path != "" {
			objects = append(objects, p.manifests.Load(path, item.Position)...)
		}
	}
	return objects
}

func (p *parser) expectations(v *source.Value) []Expectation {
	var expectations []Expectation
	for _, item := range source.OneOrMore(v) {
		expression := strings.TrimSpace(item.Scalar())
		if expression == "" {
			p.Add(item.Position, "an expectation must be a CEL expression, but this is "+item.Describe(), "write one such as pods.pending == 0, in quotes if it holds a colon or starts with a bracket")
			continue
		}
		if check := p.options.CheckExpectation; check != nil {
			if cause, fix := check(expression); cause != "" {
				if strings.Count(expression, "(") != strings.Count(expression, ")") {
					fix = "match the parentheses; inside [ ], put an expression with commas in quotes"
				}
				p.Add(item.Position, cause, fix)
			}
		}
		expectations = append(expectations, Expectation{item.Position, expression})
	}
	return expectations
}
