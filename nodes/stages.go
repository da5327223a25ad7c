package nodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/kwok/kustomize/stage/pod/fast"
	"sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"
	"sigs.k8s.io/kwok/pkg/kwok/controllers"
	kwoklog "sigs.k8s.io/kwok/pkg/log"
	"sigs.k8s.io/kwok/pkg/utils/expression"
	"sigs.k8s.io/kwok/pkg/utils/gotpl"
	"sigs.k8s.io/yaml"
)

var (
	podRef  = internalversion.StageResourceRef{APIGroup: "v1", Kind: "Pod"}
	nodeRef = internalversion.StageResourceRef{APIGroup: "v1", Kind: "Node"}
)

// Stage is one of KWOK's Stage objects.
type Stage struct{ parsed *internalversion.Stage }

// ParseStage reads a kwok.x-k8s.io/v1alpha1 Stage strictly, from YAML or JSON.
func ParseStage(document []byte) (Stage, error) {
	var external v1alpha1.Stage
	if err := yaml.UnmarshalStrict(document, &external); err != nil {
		return Stage{}, err
	}
	v1alpha1.SetObjectDefaults_Stage(&external)
	stage, err := internalversion.ConvertToInternalStage(&external)
	switch {
	case err != nil:
		return Stage{}, err
	case external.GroupVersionKind() != v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.StageKind):
		return Stage{}, fmt.Errorf("its apiVersion is not %s", v1alpha1.SchemeGroupVersion)
	case stage.Spec.ResourceRef.Kind == "":
		return Stage{}, errors.New("it has no spec.resourceRef.kind")
	case stage.Spec.Selector == nil:
		return Stage{}, errors.New("it has no spec.selector, so KWOK would pass it over")
	}
	for i, match := range stage.Spec.Selector.MatchExpressions {
		if jq := match.JQ; jq != nil {
			if _, err := expression.NewRequirement(jq.Key, jq.Operator, jq.Values); err != nil {
				return Stage{}, fmt.Errorf("spec.selector.matchExpressions[%d]: %w", i, err)
			}
		}
	}
	return Stage{stage}, nil
}

// Resource names what the stage acts on.
func (s Stage) Resource() (apiVersion, kind string) {
	return s.parsed.Spec.ResourceRef.APIGroup, s.parsed.Spec.ResourceRef.Kind
}

// StagesConfig configures StartStages.
type StagesConfig struct {
	Client *rest.Config
	// Stages act on every object of their kind, except that those for pods keep to Pools if there are any.
	Stages []Stage
	// Pools are those whose pods the Kubelet leaves alone. With no stages for pods, they get KWOK's fast ones.
	Pools []string
	// OnError hears of stages that fail. It may be called concurrently.
	OnError func(error)
}

type stagesByKind = map[internalversion.StageResourceRef][]*internalversion.Stage

// StartStages has KWOK's own controller play stages on the wall clock, until ctx ends.
// The kinds that they act on must be served by now.
func StartStages(ctx context.Context, config StagesConfig) error {
	ctx = kwoklog.NewContext(ctx, kwoklog.NewLogger(stageLog{config.OnError}, kwoklog.LevelError))
	others := stagesByKind{}
	for _, stage := range config.Stages {
		ref := stage.parsed.Spec.ResourceRef
		others[ref] = append(others[ref], stage.parsed)
	}
	if len(config.Pools) > 0 {
		if err := startPoolStages(ctx, config, others[podRef]); err != nil {
			return err
		}
		delete(others, podRef)
	}
	if len(others) == 0 {
		return nil
	}
	return playStages(ctx, config.Client, others, "")
}

func startPoolStages(ctx context.Context, config StagesConfig, stages []*internalversion.Stage) error {
	if len(stages) == 0 {
		for _, document := range []string{fast.DefaultPodReady, fast.DefaultPodComplete, fast.DefaultPodDelete} {
			stage, err := ParseStage([]byte(document))
			if err != nil {
				return fmt.Errorf("reading KWOK's fast stages: %w", err)
			}
			stages = append(stages, stage.parsed)
		}
	}
	pools, err := labels.NewRequirement(PoolLabel, selection.In, slices.Clone(config.Pools))
	if err != nil {
		return err
	}
	return playStages(ctx, config.Client, stagesByKind{podRef: stages}, pools.String())
}

func playStages(ctx context.Context, config *rest.Config, stages stagesByKind, nodeSelector string) error {
	// KWOK reads its watches of nodes and pods only for a kind that is listed (kwok/pkg/kwok/controllers/controller.go).
	stages[podRef], stages[nodeRef] = slices.Clip(stages[podRef]), slices.Clip(stages[nodeRef])
	clients := impersonator{config}
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	controller, err := controllers.NewController(controllers.Config{
		TypedClient: typed, DynamicClient: untyped, RESTClient: typed.Discovery().RESTClient(),
		ImpersonatingTypedClient: clients, ImpersonatingDynamicClient: clients,
		RESTMapper:     restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(typed.Discovery())),
		ManageAllNodes: nodeSelector == "", ManageNodesWithLabelSelector: nodeSelector,
		LocalStages: stages, FuncMap: confinedFuncs(), CIDR: stagePodRange,
		PodPlayStageParallelism: kwokWorkers, NodePlayStageParallelism: kwokWorkers, PodsOnNodeSyncParallelism: 1,
	})
	if err == nil {
		err = controller.Start(ctx)
	}
	if err != nil {
		return fmt.Errorf("starting KWOK's stages: %w", err)
	}
	return nil
}

// stagePodRange is apart from the addresses that the Kubelet gives out.
const stagePodRange = "100.64.0.1/10"

// confinedFuncs replaces the template functions that reach outside the cluster.
func confinedFuncs() gotpl.FuncMap {
	refuse := func(string) (string, error) {
		return "", errors.New("a stage cannot read this machine's environment or look up its names")
	}
	return gotpl.FuncMap{"env": refuse, "expandenv": refuse, "getHostByName": refuse}
}

// impersonator makes the clients of steps that act as another user.
type impersonator struct{ config *rest.Config }

func (i impersonator) as(user rest.ImpersonationConfig) *rest.Config {
	config := rest.CopyConfig(i.config)
	config.Impersonate = user
	return config
}

func (i impersonator) ImpersonateTyped(user rest.ImpersonationConfig) (kubernetes.Interface, error) {
	return kubernetes.NewForConfig(i.as(user))
}

func (i impersonator) ImpersonateDynamic(user rest.ImpersonationConfig) (dynamic.Interface, error) {
	return dynamic.NewForConfig(i.as(user))
}

// stageLog turns KWOK's error lines back into errors, since it reports them in no other way.
type stageLog struct{ onError func(error) }

func (l stageLog) Write(line []byte) (int, error) {
	var entry struct{ Msg, Err string }
	if json.Unmarshal(line, &entry) != nil {
		entry.Msg = string(line)
	}
	if l.onError != nil {
		l.onError(fmt.Errorf("KWOK: %s: %s", entry.Msg, entry.Err))
	}
	return len(line), nil
}

// reportsNotReady tells a node that says it is not Ready from one that has gone silent, which is Unknown.
func reportsNotReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionFalse
	})
}
