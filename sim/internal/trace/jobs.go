package trace

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Options says how to read a job history.
type Options struct {
	Format Format
	// Columns names the header of a field. An empty name leaves the field unread.
	Columns map[Field]Setting
	// Units names the unit of a field's bare numbers.
	Units map[Field]Setting
	// Dates and Decimal may be empty, and are then worked out from the file.
	Dates   DateOrder
	Decimal Decimal
	// IgnoreTimes leaves every time and duration unread, and the rows in file order.
	IgnoreTimes bool
	// SkipBadRows leaves out a row with a mistake, under a note, instead of refusing the file.
	SkipBadRows bool
	// OpenEnded accepts a row without its duration or end, because the caller has one to give it.
	OpenEnded bool
	MaxRows   int
}

// Setting is a user's choice and where it was written.
type Setting struct {
	source.Position
	Text string
}

// History is the contents of a file of jobs.
type History struct {
	// Jobs is sorted by submission, with ties in file order.
	Jobs []Job
	// CountsGPUs is false if no column gives a number of GPUs.
	CountsGPUs bool
	Notes      []source.Note
}

var timeFields = []Field{submitField, startField, endField, durationField}

// ReadJobs reads a job history. Its error is source.Problems.
func ReadJobs(file string, data []byte, options Options) (*History, error) {
	l := layout{csvColumns, options.Columns, options.Units}
	if options.Format == Alibaba2023 {
		l = layout{specs: alibabaPodColumns}
	}
	s, err := openSheet(file, data, l, options)
	if err != nil {
		return nil, err
	}
	if s.chooseTimeColumns(options); len(s.problems) > 0 {
		return nil, s.problems.Err()
	}
	if options.Format != Alibaba2023 {
		s.noteColumns()
	}
	var jobs []Job
	var submitted []time.Time
	brief := 0
	s.each(func() {
		job := Job{Name: strings.Clone(s.text(nameField)), Line: s.current.line, MilliCPU: s.milliCPU(), Memory: s.bytes(memoryField)}
		if options.Format == Alibaba2023 {
			job.GPU = s.alibabaGPU()
		} else {
			job.GPU = s.gpu()
		}
		var at time.Time
		if !options.IgnoreTimes {
			at, job.Duration = s.schedule(options.OpenEnded || options.Format == Alibaba2023)
		}
		if s.sound() {
			s.remarkOnGaps(job)
			if s.briefWithoutUnit(job) {
				brief++
			}
			jobs, submitted = append(jobs, job), append(submitted, at)
		}
	})
	if brief > len(jobs)/2 {
		s.note("the numbers in %s are read as seconds, so most jobs run for under a minute; if they are minutes or hours, say so, as in units: {duration: h}",
			s.columns[durationField].header)
	}
	if len(jobs) == 0 && len(s.problems) == 0 {
		s.problems.Add(s.at(s.header.line), "every row has a mistake, so no job is left", "remove badRows: skip to see them")
	}
	if len(s.problems) == 0 {
		s.setSubmissions(jobs, submitted)
	}
	if err := s.problems.Err(); err != nil {
		return nil, err
	}
	return &History{Jobs: jobs, CountsGPUs: s.columns[gpusField] != nil, Notes: s.allNotes()}, nil
}

// chooseTimeColumns drops those that will not be read, and makes sure that the rest are enough.
func (s *sheet) chooseTimeColumns(options Options) {
	c := s.columns
	if options.IgnoreTimes {
		for _, field := range timeFields {
			delete(c, field)
		}
		if len(c) == 0 {
			s.problems.Add(s.at(s.header.line), "no column is known, so this may not be a header", "name the columns, as in columns: {gpus: NAME}")
		}
		return
	}
	if c[submitField] == nil && c[startField] != nil {
		c[submitField] = &column{c[startField].index, c[startField].header, submitField, c[startField].unit}
		s.note("there is no column of submissions, so jobs arrive when they started")
	}
	if c[submitField] == nil {
		fix := fmt.Sprintf("name it with columns: {submit: NAME}, or add ignoreTimes: true; the header has %s", source.Quote(strings.Join(s.header.cells, ", ")))
		if options.Format == Alibaba2023 {
			fix = "add ignoreTimes: true: this variant of the trace has no creation_time"
		}
		s.problems.Add(s.at(s.header.line), "no column says when jobs were submitted", fix)
		return
	}
	if _, endChosen := options.Columns[endField]; c[endField] != nil && endChosen && options.Columns[durationField].Text == "" {
		delete(c, durationField)
	}
	switch {
	case c[durationField] != nil:
		delete(c, startField)
		delete(c, endField)
	case c[endField] == nil:
		delete(c, startField)
		s.note("no column gives a duration or an end, so jobs run for the workload's duration, or else for ever")
	case c[startField] == nil:
		s.note("each job runs from %s to %s, which includes any time that it waited", c[submitField].header, c[endField].header)
	}
	for _, field := range []Field{submitField, startField, endField} {
		if column := c[field]; column != nil && column.unit == 0 && options.Format != Alibaba2023 {
			if what, fix := s.lookalike(s.data, column); what != "" {
				s.problems.Add(s.at(s.data[0].line), fmt.Sprintf("column %d (%s) is ambiguous: it may hold seconds or %s", column.index+1, column.header, what), fix)
			}
		}
	}
}

// noteColumns names the columns that are not read, in case one should have been.
func (s *sheet) noteColumns() {
	unused := slices.Clone(s.header.cells)
	for _, c := range s.columns {
		unused[c.index] = ""
	}
	if unused = slices.DeleteFunc(unused, func(header string) bool { return header == "" }); len(unused) > 0 {
		s.note("these columns are not used: %s", strings.Join(unused, ", "))
	}
}

// briefWithoutUnit spots a duration that may be minutes or hours, which would understate the demand at least sixtyfold.
func (s *sheet) briefWithoutUnit(job Job) bool {
	cell := s.text(durationField)
	return cell != "" && s.columns[durationField].unit == 0 && strings.Trim(cell, "0123456789.,") == "" && *job.Duration < time.Minute
}

func (s *sheet) remarkOnGaps(job Job) {
	for _, field := range []Field{cpuField, memoryField} {
		if c := s.columns[field]; c != nil && s.text(field) == "" {
			s.remark(s.current, "without "+c.header+", given the workload's")
		}
	}
	if c := s.columns[gpusField]; c != nil && s.text(gpusField) == "" && job.GPU == nil {
		s.remark(s.current, "without "+c.header+", given no GPU")
	}
	if c := cmp.Or(s.columns[durationField], s.columns[endField]); c != nil && job.Duration == nil {
		s.remark(s.current, "without "+c.header+", run for the workload's duration or else for ever")
	}
}

// gpu reads a row of a user's own history, where a number below 1 is a fraction of a card.
func (s *sheet) gpu() *GPU {
	request := &GPU{Count: 1, Profile: strings.ToLower(s.text(profileField)), Models: s.models()}
	if memory := s.bytes(gpuMemoryField); memory != nil {
		request.Memory = *memory
	}
	sized := request.Profile != "" || request.Memory > 0
	count, counted := s.number(gpusField, nil, 1, maxGPUs)
	switch {
	case counted && count == 0, !counted && !sized && request.Models == nil:
		return nil
	case !counted:
	case count < 1:
		request.Milli = int(math.Ceil(count*1000-1e-6)) % 1000
	default:
		request.Count = s.whole(gpusField, maxGPUs)
	}
	if request.Milli > 0 && sized || request.Profile != "" && request.Memory > 0 {
		s.rejectRow("two sizes of GPU", "this row gives more than one of a fraction, a MIG profile and GPU memory", "keep one, or leave a column unread as in columns: {gpuMemory: null}")
	}
	return request
}

// schedule reads when the current job was submitted, and for how long it ran.
func (s *sheet) schedule(openEnded bool) (submitted time.Time, duration *time.Duration) {
	moment := func(field Field) (at time.Time, ok bool) {
		if !s.require(field) {
			return at, false
		}
		at, err := s.moment(s.text(field), s.columns[field])
		return at, s.check(field, err)
	}
	submitted, ok := moment(submitField)
	if cell := s.text(durationField); cell != "" {
		d, err := s.duration(cell, s.columns[durationField])
		s.check(durationField, err)
		return submitted, &d
	}
	if s.text(endField) == "" {
		// Running such a job for ever would hold its cards for the rest of a capacity plan.
		if c := cmp.Or(s.columns[durationField], s.columns[endField]); c != nil && !openEnded {
			s.check(c.field, source.Problem{Cause: "there is no value", Fix: "fill it in, give the workload a duration for such rows, or add badRows: skip to the trace"})
		}
		return submitted, nil
	}
	began := submitted
	if ok && s.columns[startField] != nil {
		began, ok = moment(startField)
	}
	ended, endOK := moment(endField)
	if ok && endOK && (ended.Before(began) || ended.Sub(began) > source.MaxDuration) {
		s.check(endField, mistake(s.text(endField), "is before the job began, or over 100 years after", "correct the cell"))
	}
	return submitted, new(ended.Sub(began))
}

// setSubmissions keeps offsets as they are, and counts dates from the earliest.
func (s *sheet) setSubmissions(jobs []Job, submitted []time.Time) {
	origin := slices.MinFunc(submitted, time.Time.Compare)
	if s.form == offsetForm {
		origin = time.Unix(0, 0)
	}
	for i := range jobs {
		if jobs[i].Submit = submitted[i].Sub(origin); jobs[i].Submit >= source.MaxDuration {
			s.problems.Add(s.at(jobs[i].Line), fmt.Sprintf("this job comes more than 100 years after the earliest, on %s", origin.UTC().Format(time.DateOnly)), "correct the date of one of them")
			return
		}
	}
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Submit, b.Submit) })
}
