package trace

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Field is something that a column can give a job.
type Field string

const (
	nameField      Field = "name"
	submitField    Field = "submit"
	startField     Field = "start"
	endField       Field = "end"
	durationField  Field = "duration"
	cpuField       Field = "cpu"
	memoryField    Field = "memory"
	gpusField      Field = "gpus"
	gpuMemoryField Field = "gpuMemory"
	profileField   Field = "profile"
	modelField     Field = "model"
	// shareField is Alibaba's alone: thousandths of each card.
	shareField Field = "share"
)

// units maps a unit's spellings to its size in seconds, cores or bytes.
type units map[string]float64

var (
	timeUnits = units{
		"ms": 1e-3, "millis": 1e-3, "milliseconds": 1e-3, "s": 1, "sec": 1, "secs": 1, "seconds": 1, "m": 60, "min": 60, "mins": 60, "minutes": 60,
		"h": 3600, "hr": 3600, "hrs": 3600, "hours": 3600, "d": 86400, "days": 86400,
	}
	cpuUnits  = units{"m": 1e-3, "milli": 1e-3, "millicores": 1e-3, "cores": 1}
	byteUnits = units{
		"b": 1, "bytes": 1, "k": 1e3, "kb": 1e3, "ki": 1 << 10, "kib": 1 << 10, "m": 1e6, "mb": 1e6, "mi": 1 << 20, "mib": 1 << 20,
		"g": 1e9, "gb": 1e9, "gi": 1 << 30, "gib": 1 << 30, "t": 1e12, "tb": 1e12, "ti": 1 << 40, "tib": 1 << 40,
	}
)

// columnSpec says how to know a column.
type columnSpec struct {
	field Field
	// headers are in the form that squeeze gives. Each may be followed by a unit.
	headers  []string
	units    units
	required bool
}

var csvColumns = []columnSpec{
	{field: nameField, headers: strings.Fields("name jobname job jobid id pod podname")},
	{field: submitField, headers: strings.Fields("submit submitted submittime submittedat submissiontime arrival arrivaltime created createdat creationtime"), units: timeUnits},
	{field: startField, headers: strings.Fields("start started starttime startedat"), units: timeUnits},
	{field: endField, headers: strings.Fields("end ended endtime endedat finish finished finishtime finishedat"), units: timeUnits},
	{field: durationField, headers: strings.Fields("duration elapsed runtime"), units: timeUnits},
	{field: cpuField, headers: strings.Fields("cpu cpus cores numcpu numcpus ncpus reqcpus"), units: cpuUnits},
	{field: memoryField, headers: strings.Fields("memory mem ram reqmem"), units: byteUnits},
	{field: gpusField, headers: strings.Fields("gpus gpu numgpu numgpus ngpus gpucount gpunum")},
	{field: gpuMemoryField, headers: strings.Fields("gpumemory gpumem vram"), units: byteUnits},
	{field: profileField, headers: strings.Fields("profile migprofile gpuprofile")},
	{field: modelField, headers: strings.Fields("gpumodel gputype")},
}

// Fields lists the keys of Options.Columns.
func Fields() (names []string) {
	for _, spec := range csvColumns {
		names = append(names, string(spec.field))
	}
	return names
}

// FieldsWithUnits lists the keys of Options.Units.
func FieldsWithUnits() (names []string) {
	for _, spec := range csvColumns {
		if spec.units != nil {
			names = append(names, string(spec.field))
		}
	}
	return names
}

// column is a field's place in the rows.
type column struct {
	index  int
	header string
	field  Field
	// unit is the size of a bare number's unit, or zero if nobody has said.
	unit float64
}

// squeeze drops case, spaces and punctuation, so that "Submit Time" is submit_time.
func squeeze(header string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, header)
}

// rank is the place of the header among the spec's, or -1. unit is zero if the header names none.
func (spec columnSpec) rank(header string) (rank int, unit float64) {
	squeezed := squeeze(header)
	if rank := slices.Index(spec.headers, squeezed); rank >= 0 {
		return rank, 0
	}
	for rank, known := range spec.headers {
		if suffix, ok := strings.CutPrefix(squeezed, known); ok && spec.units[suffix] > 0 {
			return rank, spec.units[suffix]
		}
	}
	return -1, 0
}

// unitOf reads a unit from the end of a header, as in "Wall time (min)" or "ReqMemMB".
func (spec columnSpec) unitOf(header string) float64 {
	if rank, unit := spec.rank(header); rank >= 0 {
		return unit
	}
	words := strings.FieldsFunc(strings.ToLower(header), func(r rune) bool { return !unicode.IsLetter(r) })
	if len(words) == 0 {
		return 0
	}
	return spec.units[words[len(words)-1]]
}

// layout is the specs of a format, with the user's choices.
type layout struct {
	specs          []columnSpec
	columns, units map[Field]Setting
}

func (l layout) recognises(header string) bool {
	return slices.ContainsFunc(l.specs, func(spec columnSpec) bool { return l.matches(spec, header) })
}

func (l layout) matches(spec columnSpec, header string) bool {
	if chosen, ok := l.columns[spec.field]; ok {
		return chosen.Text != "" && (strings.EqualFold(chosen.Text, header) || squeeze(header) != "" && squeeze(chosen.Text) == squeeze(header))
	}
	rank, _ := spec.rank(header)
	return rank >= 0
}

// claimed says that the user has given the header to some field.
func (l layout) claimed(header string) bool {
	return slices.ContainsFunc(l.specs, func(spec columnSpec) bool {
		_, chosen := l.columns[spec.field]
		return chosen && l.matches(spec, header)
	})
}

// locate finds each field's column in the header.
func (l layout) locate(t *table) map[Field]*column {
	found := map[Field]*column{}
	for _, spec := range l.specs {
		chosen, isChosen := l.columns[spec.field]
		for i, header := range t.header.cells {
			if !l.matches(spec, header) || !isChosen && l.claimed(header) {
				continue
			}
			if first := found[spec.field]; first == nil {
				found[spec.field] = &column{index: i, header: header, field: spec.field, unit: spec.unitOf(header)}
			} else if spec.field != nameField {
				t.problems.Add(t.at(t.header.line), fmt.Sprintf("columns %d (%s) and %d (%s) could both be %s", first.index+1, source.Quote(first.header), i+1, source.Quote(header), spec.field),
					fmt.Sprintf("give them different names, and choose one with columns: {%s: NAME}", spec.field))
			}
		}
		switch c := found[spec.field]; {
		case c == nil && isChosen && chosen.Text != "":
			t.problems.Add(chosen.Position, fmt.Sprintf("%s has no column %s", t.file, source.Quote(chosen.Text)), source.Suggest(chosen.Text, t.header.cells))
		case c == nil && spec.required:
			t.problems.Add(t.at(t.header.line), "the header has no column "+strings.Join(spec.headers, " or "), "check that this is the right file for the format; a history of your own needs format: csv")
		default:
			l.applyUnit(t, spec, c)
		}
	}
	return found
}

func (l layout) applyUnit(t *table, spec columnSpec, c *column) {
	chosen, ok := l.units[spec.field]
	switch unit := spec.units[strings.ToLower(chosen.Text)]; {
	case !ok:
	case c == nil:
		t.problems.Add(chosen.Position, fmt.Sprintf("%s has no column for %s", t.file, spec.field), fmt.Sprintf("name it with columns: {%s: NAME}, or remove its unit", spec.field))
	case unit == 0:
		t.problems.Add(chosen.Position, fmt.Sprintf("unknown unit %s for %s", source.Quote(chosen.Text), spec.field), "use one of "+strings.Join(slices.Sorted(maps.Keys(spec.units)), ", "))
	default:
		c.unit = unit
	}
}
