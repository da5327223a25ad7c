package scenario

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

// These words do not outlive reading. Their types tell Schema which list a key takes.
type (
	formatVersion  string
	fileKind       string
	nodeListFormat string
	badRows        string
	outage         string
	oldKeys        string
)

// The fixed words of a scenario, for both the reader and Schema.
var (
	formatVersions      = []formatVersion{apiVersion}
	fileKinds           = []fileKind{"Scenario"}
	clocks              = []Clock{RealClock, VirtualClock}
	audits              = []Audit{AuditFail, AuditReport}
	emulatedVersions    = []string{"1.33", "1.34", "1.35", "1.36"}
	clientLimits        = []ClientLimits{LiftedLimits, StockLimits}
	profiles            = []Profile{Stock, Indexed, Packed}
	kubelets            = []Kubelet{ModelKubelet, KWOKKubelet}
	nodeListFormats     = []nodeListFormat{nodeListFormat(trace.Alibaba2023)}
	modes               = []gpu.Mode{gpu.Whole, gpu.MIG, gpu.Shared, gpu.Fractional, gpu.Plugin}
	nodeEffects         = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	deviceEffects       = []resourcev1.DeviceTaintEffect{resourcev1.DeviceTaintEffectNoSchedule, resourcev1.DeviceTaintEffectNoExecute, resourcev1.DeviceTaintEffectNone}
	tolerationOperators = []resourcev1.DeviceTolerationOperator{resourcev1.DeviceTolerationOpEqual, resourcev1.DeviceTolerationOpExists}
	failurePolicies     = []registrationv1.FailurePolicyType{registrationv1.Fail, registrationv1.Ignore}
	traceFormats        = []trace.Format{trace.CSV, trace.Alibaba2023}
	dateOrders          = []trace.DateOrder{trace.DayFirst, trace.MonthFirst}
	decimalMarks        = []trace.Decimal{trace.Point, trace.Comma}
	badRowChoices       = []badRows{"refuse", "skip"}
	taintForms          = []TaintForm{InSlice, AsRule}
	resizeLevels        = []ResizeLevel{ContainerLevel, PodLevel}
	outages             = []outage{"down", "hang"}
	oldKeyChoices       = []oldKeys{"keep", "drop"}
)
