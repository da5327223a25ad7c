package scenario

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

var (
	maxCPU    = resource.MustParse("1M")
	maxMemory = resource.MustParse("1Pi")

	notInName  = regexp.MustCompile(`[^a-z0-9]+`)
	rateSyntax = regexp.MustCompile(`^(\d{1,12}(?:\.\d{1,6})?|\.\d{1,6}) */ *(\S+)$`)
	rateUnits  = map[string]string{
		"ms": "1ms", "s": "1s", "sec": "1s", "second": "1s", "m": "1m", "min": "1m", "minute": "1m",
		"h": "1h", "hr": "1h", "hour": "1h", "d": "1d", "day": "1d",
	}
)

// count reads a whole number, and falls back on the least.
func (p *parser) count(v *source.Value, least, most int) int {
	return int(p.Int(v, int64(least), int64(least), int64(most)))
}

// name reads the name of a pool or workload, which goes into labels and the names of nodes or pods.
func (p *parser) name(v *source.Value, longest int, taken map[string]source.Position) string {
	name := p.String(v)
	if v == nil || v.Kind == source.List || v.Kind == source.Map {
		return ""
	}
	if first, repeated := taken[name]; repeated {
		p.Add(v.Position, fmt.Sprintf("the name %s is already used at %s", source.Quote(name), first), "give each its own name")
	} else if len(name) > longest || len(validation.IsDNS1123Subdomain(name)) > 0 {
		example := strings.Trim(notInName.ReplaceAllString(strings.ToLower(name), "-"), "-")
		p.Add(v.Position, source.Quote(name)+" cannot be part of a Kubernetes name",
			fmt.Sprintf("use up to %d lower-case letters, digits and dashes, such as %s", longest, cmp.Or(example[:min(len(example), 20)], "h100")))
	}
	taken[name] = v.Position
	return name
}

func (p *parser) cpu(v *source.Value) *resource.Quantity {
	return p.atMost(v, p.Quantity(v), maxCPU)
}

// memory refuses the two slips that are valid quantities: 16 for 16Gi, and 512m for 512Mi.
func (p *parser) memory(v *source.Value) *resource.Quantity {
	quantity := p.atMost(v, p.Quantity(v), maxMemory)
	if quantity == nil || quantity.IsZero() {
		return quantity
	}
	if digits, milli := strings.CutSuffix(v.Text, "m"); milli {
		p.Add(v.Position, fmt.Sprintf("%s: %s means thousandths of a byte", v.Key, v.Text), fmt.Sprintf("write %sMi", digits))
	} else if quantity.Value() < 1<<20 && strings.Trim(v.Text, "0123456789.") == "" {
		p.Add(v.Position, fmt.Sprintf("%s: %s has no unit, so it means bytes", v.Key, v.Text), fmt.Sprintf("write %[1]sGi or %[1]sMi", v.Text))
	}
	return quantity
}

func (p *parser) atMost(v *source.Value, quantity *resource.Quantity, limit resource.Quantity) *resource.Quantity {
	if quantity != nil && quantity.Cmp(limit) > 0 {
		p.Add(v.Position, fmt.Sprintf("%s is %s, past the limit of %s", v.Key, v.Text, &limit), "check the unit")
		return nil
	}
	return quantity
}

func (p *parser) positiveDuration(v *source.Value) time.Duration {
	d, ok := p.Duration(v)
	if ok && d == 0 {
		p.Add(v.Position, v.Key+" must be longer than zero", "write a duration such as 90s, 1h30m or 2d")
	}
	return d
}

// oneOf returns the only one of the keys that the mapping has, or reports and returns nil.
func (p *parser) oneOf(v *source.Value, what string, keys ...string) *source.Value {
	var found *source.Value
	for _, key := range keys {
		next := v.Get(key)
		if found != nil && next != nil {
			if found.Line == 0 || next.Line != 0 && found.Line > next.Line {
				found, next = next, found // blame a flag, or else the later line
			}
			p.Add(next.Position, fmt.Sprintf("%s has both %s and %s", what, found.Key, next.Key), "keep one of them")
			return nil
		}
		found = cmp.Or(found, next)
	}
	if found == nil && !p.Misspells(v, keys...) {
		p.Add(v.Position, fmt.Sprintf("%s needs one of %s", what, strings.Join(keys, ", ")), "add one of them, with a value")
	}
	return found
}

func (p *parser) lifetime(v *source.Value) *Lifetime {
	if v == nil {
		return nil
	}
	lifetime := &Lifetime{Shape: Fixed}
	if v.Kind != source.Map {
		lifetime.Typical, _ = p.Duration(v)
		return lifetime
	}
	p.Mapping(v, v.Key, keysIn[distributionForm]()...)
	switch shape := p.oneOf(v, v.Key, keysIn[distributionForm]()...); {
	case shape == nil:
	case shape.Key == string(Exponential):
		lifetime.Shape, lifetime.Typical = Exponential, p.positiveDuration(shape)
	case p.Mapping(shape, "lognormal", keysIn[logNormalForm]()...):
		lifetime.Shape = LogNormal
		lifetime.Typical = p.positiveDuration(p.Require(shape, "lognormal", "median", "5m"))
		lifetime.P99 = p.positiveDuration(p.Require(shape, "lognormal", "p99", "2h"))
		if lifetime.P99 > 0 && lifetime.P99 < lifetime.Typical {
			p.Add(shape.Get("p99").Position, "p99 is shorter than the median", "make p99 at least as long as the median")
		}
	}
	return lifetime
}

// arrival keeps the rate as a ratio of whole numbers, so that offsets are exact.
func (p *parser) arrival(v *source.Value) *Arrival {
	if !p.Mapping(v, "arrival", keysIn[arrivalForm]()...) {
		return nil
	}
	rate := p.oneOf(v, "arrival", keysIn[arrivalForm]()...)
	if rate == nil {
		return nil
	}
	if parts := rateSyntax.FindStringSubmatch(rate.Scalar()); parts != nil {
		pods, _ := new(big.Rat).SetString("0" + parts[1])
		per, err := source.ParseDuration(cmp.Or(rateUnits[strings.ToLower(parts[2])], parts[2]))
		if err == nil && per > 0 && pods.Sign() > 0 && pods.Denom().Int64() <= int64(MaxTime/per) {
			return &Arrival{Poisson: rate.Key == "poisson", Pods: pods.Num().Int64(), Per: per * time.Duration(pods.Denom().Int64())}
		}
	}
	p.Add(rate.Position, fmt.Sprintf("%s must be some pods per unit of time, but it is %s", rate.Key, rate.Describe()), "write a rate above zero, such as 50/s, 30/m, 0.5/h or 1/10m")
	return nil
}

// addSpecErrors places the gpu package's errors inside the mapping that they are about.
func (p *parser) addSpecErrors(v *source.Value, errs []gpu.SpecError) {
	for _, err := range errs {
		p.Add(v.Outline().Find(v.Position, err.Field), err.Cause, err.Fix)
	}
}

func (p *parser) labelKey(at source.Position, what, key string) {
	if len(validation.IsQualifiedName(key)) > 0 {
		p.Add(at, fmt.Sprintf("%s is not a valid %s", source.Quote(key), what), "use up to 63 letters, digits, dots, dashes and underscores after an optional prefix, as in example.com/tier")
	}
}

func (p *parser) labelValue(v *source.Value, what string) string {
	if v == nil || v.Kind == source.Null {
		return ""
	}
	value := p.String(v)
	if len(validation.IsValidLabelValue(value)) > 0 {
		p.Add(v.Position, fmt.Sprintf("%s is not a valid %s", source.Quote(value), what), "use up to 63 letters, digits, dots, dashes and underscores, with a letter or digit at each end")
	}
	return value
}

// taint reads the key and value of any kind of taint.
func (p *parser) taint(v *source.Value) (key, value string) {
	if keyValue := p.Require(v, "the taint", "key", "example.com/NAME"); keyValue != nil {
		key = p.String(keyValue)
		p.labelKey(keyValue.Position, "taint key", key)
	}
	return key, p.labelValue(v.Get("value"), "taint value")
}
