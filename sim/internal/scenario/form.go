package scenario

import (
	"reflect"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

// A form is a mapping as a file writes it. The reader takes its keys from the form, and Schema is generated from
// it. Nothing is decoded into one, because a decoder would stop at the first mistake and lose its line.
// A key without omitempty is always required.

// keysIn lists the keys of a form.
func keysIn[Form any]() (keys []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Form]()) {
		if !field.Anonymous {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			keys = append(keys, key)
		}
	}
	return keys
}

// These stand for values that can be written in several ways, which Schema spells out.
type (
	textForm     struct{}
	boolForm     struct{}
	countForm    struct{}
	integerForm  struct{}
	numberForm   struct{}
	quantityForm struct{}
	bytesForm    struct{}
	durationForm struct{}
	rateForm     struct{}
	versionForm  struct{}
	modelForm    struct{}
	policyForm   struct{}
	labelForm    struct{}
	objectForm   struct{}
	lifetimeForm struct{}
	manifestForm struct{}
	configForm   struct{}
	seedsForm    struct{}
	columnsForm  struct{}
	unitsForm    struct{}

	oneOrMore[Item any] struct{}
)

type scenarioForm struct {
	APIVersion  formatVersion           `json:"apiVersion" jsonschema:"The version of this file's format."`
	Kind        fileKind                `json:"kind" jsonschema:"What this file is."`
	Name        textForm                `json:"name,omitempty" jsonschema:"Shown in results. The default is the file's name."`
	Description textForm                `json:"description,omitempty" jsonschema:"The question that the scenario asks."`
	Clock       Clock                   `json:"clock,omitempty" jsonschema:"real, the default, measures speed. virtual skips idle time and repeats exactly."`
	Seed        integerForm             `json:"seed,omitempty" jsonschema:"Fixes every random draw."`
	Until       durationForm            `json:"until,omitempty" jsonschema:"A virtual run ends at exactly this time, a real one no later. Without it a run ends when nothing more can happen."`
	Audit       Audit                   `json:"audit,omitempty" jsonschema:"Whether a wrong allocation fails the run, which is the default, or is only listed."`
	Cluster     clusterForm             `json:"cluster,omitempty" jsonschema:"The control plane."`
	Scheduler   schedulerForm           `json:"scheduler,omitempty" jsonschema:"The scheduler's plugins and configuration."`
	Import      importForm              `json:"import,omitempty" jsonschema:"A cluster that fleetsim import wrote, restored before all else."`
	Fleet       []poolForm              `json:"fleet,omitempty" jsonschema:"Pools of nodes."`
	Manifests   oneOrMore[manifestForm] `json:"manifests,omitempty" jsonschema:"Files, folders, library policies and inline objects, applied in order before the first pod."`
	Images      map[string]imageForm    `json:"images,omitempty" jsonschema:"Images, by reference. One that is not listed costs no time."`
	Registry    registryForm            `json:"registry,omitempty" jsonschema:"The registry from which all nodes pull."`
	Webhooks    []webhookForm           `json:"webhooks,omitempty" jsonschema:"Built-in webhooks, which do the work of library policies."`
	Workloads   []workloadForm          `json:"workloads,omitempty" jsonschema:"Streams of pods."`
	Tokens      callsForm               `json:"tokens,omitempty" jsonschema:"Requests for service account tokens. Real clock only."`
	Reads       readsForm               `json:"reads,omitempty" jsonschema:"GET requests to each API server. Real clock only."`
	Events      []eventForm             `json:"events,omitempty" jsonschema:"What happens during the run. Each has at or after, and one action."`
	Expect      oneOrMore[textForm]     `json:"expect,omitempty" jsonschema:"CEL expressions over the result, such as pods.pending == 0."`
	Plan        planForm                `json:"plan,omitempty" jsonschema:"What fleetsim plan searches."`
}

type clusterForm struct {
	FeatureGates    map[string]boolForm `json:"featureGates,omitempty" jsonschema:"Gates, by name. One that is on also serves its API."`
	EmulatedVersion versionForm         `json:"emulatedVersion,omitempty" jsonschema:"The Kubernetes version to behave as. The default is the latest."`
	ClientLimits    ClientLimits        `json:"clientLimits,omitempty" jsonschema:"stock keeps upstream's rate limits on the scheduler and controllers."`
	Shortcuts       boolForm            `json:"shortcuts,omitempty" jsonschema:"false uses the stock transport and storage paths."`
	CallWebhooks    boolForm            `json:"callWebhooks,omitempty" jsonschema:"true calls the manifests' webhooks, on loopback."`
	Signer          signerForm          `json:"signer,omitempty" jsonschema:"An external signer of tokens. {} gives the built-in one."`
	Peer            peerForm            `json:"peer,omitempty" jsonschema:"A second API server, at another version. Real clock only."`
}

type signerForm struct {
	Delay  durationForm `json:"delay,omitempty" jsonschema:"Added to each signature of the built-in signer."`
	Socket textForm     `json:"socket,omitempty" jsonschema:"The Unix socket of your own signer."`
}

type peerForm struct {
	EmulatedVersion versionForm `json:"emulatedVersion" jsonschema:"Any version but the cluster's."`
	Proxy           boolForm    `json:"proxy,omitempty" jsonschema:"false stops the servers from passing on requests for APIs that they lack."`
}

type schedulerForm struct {
	Profile Profile    `json:"profile,omitempty" jsonschema:"stock is upstream's plugins. indexed, the default, is faster and places as they could. packed strands the least."`
	Config  configForm `json:"config,omitempty" jsonschema:"A KubeSchedulerConfiguration: a file, or written in place."`
}

type importForm struct {
	Format countForm `json:"format" jsonschema:"The version of the imported files."`
	Folder textForm  `json:"folder" jsonschema:"Where they are, from the scenario's folder."`
}

type poolForm struct {
	Name           textForm             `json:"name" jsonschema:"The nodes are NAME-0, NAME-1 and so on."`
	Count          countForm            `json:"count,omitempty" jsonschema:"Nodes at the start. Required without file."`
	CPU            quantityForm         `json:"cpu,omitempty" jsonschema:"Allocatable on each node."`
	Memory         bytesForm            `json:"memory,omitempty" jsonschema:"Allocatable on each node."`
	Pods           countForm            `json:"pods,omitempty" jsonschema:"The most pods on each node."`
	Labels         map[string]labelForm `json:"labels,omitempty" jsonschema:"Node labels."`
	Taints         []nodeTaintForm      `json:"taints,omitempty" jsonschema:"Node taints."`
	HourlyCost     numberForm           `json:"hourlyCost,omitempty" jsonschema:"The price of one node."`
	GPU            cardsForm            `json:"gpu,omitempty" jsonschema:"The cards of each node."`
	ImagePull      imagePullForm        `json:"imagePull,omitempty" jsonschema:"Each node's link, disk and first images."`
	UserNamespaces boolForm             `json:"userNamespaces,omitempty" jsonschema:"With false, a pod that asks for a user namespace never starts."`
	IDsPerPod      countForm            `json:"idsPerPod,omitempty" jsonschema:"User IDs for each pod: a power of two, from 65536."`
	SELinux        selinuxForm          `json:"selinux,omitempty" jsonschema:"Gives the nodes SELinux."`
	Driver         driverForm           `json:"driver,omitempty" jsonschema:"The delays and failures of the DRA driver."`
	File           textForm             `json:"file,omitempty" jsonschema:"A recorded list of nodes, in place of cpu, memory and gpu."`
	Format         nodeListFormat       `json:"format,omitempty" jsonschema:"The format of file."`
	Kubelet        Kubelet              `json:"kubelet,omitempty" jsonschema:"kwok hands the pool's pods to KWOK's stages, in place of the kubelet model."`
}

type taintForm struct {
	Key   textForm `json:"key" jsonschema:"The taint's key, such as example.com/xid."`
	Value textForm `json:"value,omitempty" jsonschema:"The taint's value."`
}

type nodeTaintForm struct {
	taintForm
	Effect corev1.TaintEffect `json:"effect" jsonschema:"What it does to pods that do not tolerate it."`
}

type cardTaintForm struct {
	taintForm
	Effect resourcev1.DeviceTaintEffect `json:"effect" jsonschema:"What it does to claims that do not tolerate it."`
}

type cardsForm struct {
	Model    modelForm       `json:"model" jsonschema:"A model of the catalogue. Mode fractional takes any name."`
	Count    countForm       `json:"count" jsonschema:"Cards on each node."`
	Mode     gpu.Mode        `json:"mode,omitempty" jsonschema:"How the cards are published. The default is whole."`
	Layout   []textForm      `json:"layout,omitempty" jsonschema:"For mig: fixed instances on each card, as in [3g.40gb, 2g.20gb]. Without it every placement is published."`
	Shares   countForm       `json:"shares,omitempty" jsonschema:"For shared: equal shares of each card. Without it memory is shared."`
	Taints   []cardTaintForm `json:"taints,omitempty" jsonschema:"Taints on every device."`
	Failures failuresForm    `json:"failures,omitempty" jsonschema:"Makes cards fail at random. Needs until."`
}

type failuresForm struct {
	MeanTimeBetween durationForm                 `json:"meanTimeBetween" jsonschema:"Mean working time of one card."`
	Repair          lifetimeForm                 `json:"repair" jsonschema:"Time out of service: a duration, or a distribution."`
	Effect          resourcev1.DeviceTaintEffect `json:"effect,omitempty" jsonschema:"Of the taint that a failed card carries. The default is NoExecute."`
}

type imagePullForm struct {
	BytesPerSecond bytesForm  `json:"bytesPerSecond,omitempty" jsonschema:"A node's link, shared equally by its downloads."`
	Parallel       countForm  `json:"parallel,omitempty" jsonschema:"The kubelet's maxParallelImagePulls."`
	Disk           bytesForm  `json:"disk,omitempty" jsonschema:"The size of a node's image file system."`
	Preloaded      []textForm `json:"preloaded,omitempty" jsonschema:"Listed images that each node starts with."`
}

type selinuxForm struct {
	FilesPerSecond countForm `json:"filesPerSecond" jsonschema:"How fast a volume is relabelled."`
}

type driverForm struct {
	Prepare         durationForm `json:"prepare,omitempty" jsonschema:"Time before the sandbox, once for each claim on a node."`
	PrepareFailures countForm    `json:"prepareFailures,omitempty" jsonschema:"So many calls fail for each pod before one works."`
	Unprepare       durationForm `json:"unprepare,omitempty" jsonschema:"Time from the exit of a claim's last pod until that pod is terminal."`
	Attach          durationForm `json:"attach,omitempty" jsonschema:"Time from allocation until the devices' binding condition is met."`
}

type libraryForm struct {
	Library   oneOrMore[policyForm] `json:"library" jsonschema:"Shipped policies, each with its binding."`
	Copies    countForm             `json:"copies,omitempty" jsonschema:"How many of each."`
	Namespace textForm              `json:"namespace,omitempty" jsonschema:"Binds them to this namespace alone."`
}

type imageForm struct {
	Size       bytesForm `json:"size,omitempty" jsonschema:"Bytes to download, and on disk. Required unless the image is missing."`
	Missing    boolForm  `json:"missing,omitempty" jsonschema:"Every pull fails."`
	Failures   countForm `json:"failures,omitempty" jsonschema:"So many pulls fail on each node before one works."`
	Pinned     boolForm  `json:"pinned,omitempty" jsonschema:"The image is never collected."`
	RunsAsRoot boolForm  `json:"runsAsRoot,omitempty" jsonschema:"runAsNonRoot refuses this image."`
}

type registryForm struct {
	BytesPerSecond bytesForm `json:"bytesPerSecond,omitempty" jsonschema:"Shared fairly by all downloads. Without it there is no limit."`
}

type webhookForm struct {
	Name          textForm                         `json:"name" jsonschema:"Its name in results and events."`
	Library       oneOrMore[policyForm]            `json:"library" jsonschema:"The policies whose work it does, all in one call."`
	Namespace     textForm                         `json:"namespace,omitempty" jsonschema:"Sends it this namespace's pods alone."`
	Delay         durationForm                     `json:"delay,omitempty" jsonschema:"Added to each call. Real clock only."`
	Timeout       durationForm                     `json:"timeout,omitempty" jsonschema:"Whole seconds, from 1s to 30s."`
	FailurePolicy registrationv1.FailurePolicyType `json:"failurePolicy,omitempty" jsonschema:"Without an answer, Fail, the default, rejects the pod and Ignore admits it unchanged."`
}

type workloadForm struct {
	Name      textForm     `json:"name" jsonschema:"The pods are NAME-0, NAME-1 and so on."`
	Namespace textForm     `json:"namespace,omitempty" jsonschema:"Created if absent."`
	Count     countForm    `json:"count,omitempty" jsonschema:"Pods. Required without trace."`
	Start     durationForm `json:"start,omitempty" jsonschema:"When the first pod arrives."`
	After     textForm     `json:"after,omitempty" jsonschema:"In place of start: begin once that workload is all submitted and the cluster has settled."`
	Arrival   arrivalForm  `json:"arrival,omitempty" jsonschema:"How fast pods arrive. Without it they come all at once."`
	Duration  lifetimeForm `json:"duration,omitempty" jsonschema:"How long a pod runs: a duration, or a distribution. Without it, for ever."`
	CPU       quantityForm `json:"cpu,omitempty" jsonschema:"The request of the first container."`
	Memory    bytesForm    `json:"memory,omitempty" jsonschema:"The request of the first container."`
	GPU       requestForm  `json:"gpu,omitempty" jsonschema:"What each pod asks of the cards."`
	Template  objectForm   `json:"template,omitempty" jsonschema:"A PodTemplateSpec. The other keys are laid over it."`
	Gang      countForm    `json:"gang,omitempty" jsonschema:"Consecutive groups of this size start together or not at all."`
	Restart   boolForm     `json:"restart,omitempty" jsonschema:"Replace an evicted pod with a new one."`
	Priority  integerForm  `json:"priority,omitempty" jsonschema:"Pod priority. A PriorityClass is made for it."`
	Trace     traceForm    `json:"trace,omitempty" jsonschema:"Pods from a recorded history, in place of count."`
}

type arrivalForm struct {
	Rate    rateForm `json:"rate,omitempty" jsonschema:"Even gaps, as in 50/s or 1/10m."`
	Poisson rateForm `json:"poisson,omitempty" jsonschema:"Random gaps with this mean rate, as in 30/m. For workloads only."`
}

type distributionForm struct {
	Exponential durationForm  `json:"exponential,omitempty" jsonschema:"Drawn exponentially, with this mean."`
	LogNormal   logNormalForm `json:"lognormal,omitempty" jsonschema:"Drawn with a long tail."`
}

type logNormalForm struct {
	Median durationForm `json:"median" jsonschema:"Half of the draws are shorter."`
	P99    durationForm `json:"p99" jsonschema:"One draw in a hundred is longer."`
}

type requestForm struct {
	Count       countForm            `json:"count,omitempty" jsonschema:"Cards, or instances or shares of the size given."`
	Profile     textForm             `json:"profile,omitempty" jsonschema:"A MIG profile, such as 1g.10gb."`
	Memory      bytesForm            `json:"memory,omitempty" jsonschema:"An amount of GPU memory."`
	Fraction    numberForm           `json:"fraction,omitempty" jsonschema:"From 0.001 to 1 of a card."`
	Model       oneOrMore[modelForm] `json:"model,omitempty" jsonschema:"The models that will do. Without it, any."`
	Tolerations []tolerationForm     `json:"tolerations,omitempty" jsonschema:"Of device taints."`
}

type tolerationForm struct {
	Key               textForm                            `json:"key,omitempty" jsonschema:"The taint's key."`
	Operator          resourcev1.DeviceTolerationOperator `json:"operator,omitempty" jsonschema:"Equal, the default, compares the value. Exists matches any."`
	Value             textForm                            `json:"value,omitempty" jsonschema:"The taint's value."`
	Effect            resourcev1.DeviceTaintEffect        `json:"effect,omitempty" jsonschema:"The taint's effect. Without it, any."`
	TolerationSeconds integerForm                         `json:"tolerationSeconds,omitempty" jsonschema:"How long a pod stays under a NoExecute taint. Without it, for ever."`
}

type traceForm struct {
	File        textForm        `json:"file" jsonschema:"From the scenario's folder."`
	Format      trace.Format    `json:"format,omitempty" jsonschema:"The format of file. The default is csv."`
	IgnoreTimes boolForm        `json:"ignoreTimes,omitempty" jsonschema:"Read no times. Pods arrive at once, in file order, and never leave."`
	Shuffle     boolForm        `json:"shuffle,omitempty" jsonschema:"Shuffle the jobs by the seed. Needs ignoreTimes."`
	InflateTo   numberForm      `json:"inflateTo,omitempty" jsonschema:"Bring GPU demand to this multiple of the fleet's cards. Needs ignoreTimes."`
	BadRows     badRows         `json:"badRows,omitempty" jsonschema:"skip leaves out rows with mistakes, and counts them in a finding."`
	Columns     columnsForm     `json:"columns,omitempty" jsonschema:"For csv: the header of each field. null leaves a field unread."`
	Units       unitsForm       `json:"units,omitempty" jsonschema:"For csv: the unit of a field's bare numbers."`
	Dates       trace.DateOrder `json:"dates,omitempty" jsonschema:"How to read a date such as 01/02/2024."`
	Decimal     trace.Decimal   `json:"decimal,omitempty" jsonschema:"The decimal mark."`
}

type callsForm struct {
	Count   countForm   `json:"count" jsonschema:"How many requests, from time zero."`
	Arrival arrivalForm `json:"arrival" jsonschema:"Their pace, as in {rate: 50/s}."`
}

type readsForm struct {
	callsForm
	Paths oneOrMore[textForm] `json:"paths" jsonschema:"Each in turn goes to each server in turn."`
}

type eventForm struct {
	momentForm
	actionForm
}

type momentForm struct {
	At    durationForm `json:"at,omitempty" jsonschema:"The time from the start."`
	After textForm     `json:"after,omitempty" jsonschema:"In place of at: once that workload is all submitted and the cluster has settled."`
}

type actionForm struct {
	TaintDevices   deviceTaintForm         `json:"taintDevices,omitempty" jsonschema:"Taints the cards of a node or a pool."`
	UntaintDevices deviceTaintForm         `json:"untaintDevices,omitempty" jsonschema:"Removes the taint with that key."`
	FailNodes      nodeSetForm             `json:"failNodes,omitempty" jsonschema:"The nodes go silent."`
	RecoverNodes   nodeSetForm             `json:"recoverNodes,omitempty" jsonschema:"Brings failed nodes back, and uncordons drained ones."`
	DrainNodes     nodeSetForm             `json:"drainNodes,omitempty" jsonschema:"Cordons the nodes and evicts their pods, within disruption budgets."`
	ScaleFleet     scaleForm               `json:"scaleFleet,omitempty" jsonschema:"Sets a pool's size. The highest-numbered nodes leave first."`
	Resize         resizeForm              `json:"resize,omitempty" jsonschema:"Resizes a workload's live pods in place."`
	Apply          oneOrMore[manifestForm] `json:"apply,omitempty" jsonschema:"Applies objects, given as for manifests."`
	Delete         oneOrMore[manifestForm] `json:"delete,omitempty" jsonschema:"Deletes objects, given as for manifests."`
	Expect         oneOrMore[textForm]     `json:"expect,omitempty" jsonschema:"Judges CEL expressions in mid-run."`
	FailWebhook    outageForm              `json:"failWebhook,omitempty" jsonschema:"Starts an outage of a built-in webhook."`
	RecoverWebhook webhookNameForm         `json:"recoverWebhook,omitempty" jsonschema:"Ends an outage of a built-in webhook."`
	RotateKey      rotationForm            `json:"rotateKey,omitempty" jsonschema:"Gives the built-in signer a new key."`
}

type deviceTaintForm struct {
	Node textForm  `json:"node,omitempty" jsonschema:"One node, by name."`
	Pool textForm  `json:"pool,omitempty" jsonschema:"In place of node: every node of this pool."`
	GPU  countForm `json:"gpu,omitempty" jsonschema:"One card, counted from 0. Without it, every card."`
	taintForm
	Effect resourcev1.DeviceTaintEffect `json:"effect,omitempty" jsonschema:"The taint's effect. Required to add one."`
	As     TaintForm                    `json:"as,omitempty" jsonschema:"slice publishes the taint as a driver would, and rule by a DeviceTaintRule."`
}

type nodeSetForm struct {
	Names oneOrMore[textForm] `json:"names,omitempty" jsonschema:"Nodes, by name."`
	Pool  textForm            `json:"pool,omitempty" jsonschema:"In place of names: nodes of this pool."`
	Count countForm           `json:"count,omitempty" jsonschema:"How many of the pool, lowest-numbered first. Without it, all."`
}

type scaleForm struct {
	Pool  textForm  `json:"pool" jsonschema:"The pool's name."`
	Count countForm `json:"count" jsonschema:"Its new number of nodes."`
}

type resizeForm struct {
	Workload textForm `json:"workload" jsonschema:"The workload's name."`
	amountsForm
	Limits    amountsForm `json:"limits,omitempty" jsonschema:"New limits. The cpu and memory beside this key are requests."`
	Container textForm    `json:"container,omitempty" jsonschema:"A container or init container, by name. The default is the first container."`
	Level     ResizeLevel `json:"level,omitempty" jsonschema:"Whose resources change."`
}

type amountsForm struct {
	CPU    quantityForm `json:"cpu,omitempty" jsonschema:"The new amount of CPU."`
	Memory bytesForm    `json:"memory,omitempty" jsonschema:"The new amount of memory."`
}

type webhookNameForm struct {
	Name textForm `json:"name" jsonschema:"One of those under webhooks."`
}

type outageForm struct {
	webhookNameForm
	As outage `json:"as,omitempty" jsonschema:"down, the default, fails calls at once. hang leaves them to time out."`
}

type rotationForm struct {
	OldKeys oldKeys `json:"oldKeys,omitempty" jsonschema:"keep, the default, goes on publishing the earlier keys. After drop their tokens no longer verify."`
}

type planForm struct {
	Vary         map[string]rangeForm `json:"vary,omitempty" jsonschema:"Pools, by name, and the node counts to try."`
	Seeds        seedsForm            `json:"seeds,omitempty" jsonschema:"A number of seeds from the scenario's on, or a list. A fleet must pass with each."`
	Alternatives []alternativeForm    `json:"alternatives,omitempty" jsonschema:"Designs, each searched on its own."`
}

type rangeForm struct {
	Min countForm `json:"min,omitempty" jsonschema:"The fewest nodes. The default is 0."`
	Max countForm `json:"max" jsonschema:"The most nodes."`
}

type alternativeForm struct {
	Name textForm             `json:"name" jsonschema:"Shown in the report."`
	Set  oneOrMore[textForm]  `json:"set,omitempty" jsonschema:"Changes to the scenario, each PATH=VALUE as for --set."`
	Vary map[string]rangeForm `json:"vary,omitempty" jsonschema:"This design's own ranges, in place of plan.vary."`
}
