package trace

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// DateOrder says what comes first in a date such as 01/02/2024.
type DateOrder string

// The orders, as a scenario writes them.
const (
	DayFirst   DateOrder = "day-first"
	MonthFirst DateOrder = "month-first"
)

// timeForm is a way of giving a moment. The times of one file can be compared only if they share one.
type timeForm string

const (
	offsetForm timeForm = "a number of seconds from the start"
	zonedForm  timeForm = "a time with a zone"
	localForm  timeForm = "a time without a zone"
)

const (
	// firstEpochSecond, in 1979, parts offsets from Unix times.
	firstEpochSecond = 3e8
	// lastEpochSecond, in 5138, parts Unix seconds from milliseconds.
	lastEpochSecond = 1e11
)

var (
	// The groups are hours, minutes, seconds, the half of the day, and the zone.
	clockTime = regexp.MustCompile(`(?i)(?:T|,? +(?:at )?)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([AP]M)? ?(Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?(?: [A-Z]{3,4})?)?$`)
	zoneShift = regexp.MustCompile(`([-+])(\d\d):?(\d\d)?`)
	shortDate = regexp.MustCompile(`^(\d{1,2})([-/.])(\d{1,2})[-/.](\d{4}|\d\d)\b`)
	clockSpan = regexp.MustCompile(`^(?:(\d{1,5})(?:-| days?,? ))?(\d{1,6}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)$`)
	twoPart   = regexp.MustCompile(`^\d+:\d\d$`)
	isoSpan   = regexp.MustCompile(`^P(?:([\d.]+D))?(?:T([\d.HMS]+))?$`)

	plainSpaces = strings.NewReplacer("\u202f", " ", "\u00a0", " ")

	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2-Jan-2006", "2-Jan-06", "Jan 2, 2006", "Jan 2 2006",
		"2 January 2006", "January 2, 2006", "Mon, 2 Jan 2006", "Monday, January 2, 2006",
	}
)

// times reads the moments and durations of one file.
type times struct {
	*numbers
	// order is the user's word. orders holds those that cells of the file prove.
	order  DateOrder
	orders map[DateOrder]bool
	form   timeForm
}

func (t *times) learnOrder(cell string) {
	if len(cell) < len("1/2/24") {
		return
	}
	if parts := shortDate.FindStringSubmatch(cell); parts != nil {
		first, second := atoi(parts[1]), atoi(parts[3])
		if first > 12 && second <= 12 {
			t.orders[DayFirst] = true
		} else if second > 12 && first <= 12 {
			t.orders[MonthFirst] = true
		}
	}
}

// atoi reads digits that a pattern has matched. An absent group is zero.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func seconds(digits string) time.Duration {
	d, _ := time.ParseDuration("0" + strings.Replace(digits, ",", ".", 1) + "s")
	return d
}

// moment reads a date, a Unix time or an offset. An offset is returned as that long after the Unix epoch.
func (t *times) moment(cell string, c *column) (time.Time, error) {
	moment, form, err := t.anyMoment(cell, c)
	if err != nil {
		return moment, err
	}
	if t.form = cmp.Or(t.form, form); form != t.form {
		return moment, mistake(cell, fmt.Sprintf("is %s, but an earlier one is %s", form, t.form), "write all times in one way")
	}
	return moment, nil
}

func (t *times) anyMoment(cell string, c *column) (time.Time, timeForm, error) {
	// Trying the usual dates as numbers and durations first would double the time to read a file.
	if strings.Count(cell, "-") > 1 || strings.Contains(cell, "/") {
		return t.date(cell)
	}
	value, isNumber, err := t.read(cell)
	if !isNumber {
		if offset, err := t.duration(cell, c); err == nil {
			return time.Unix(0, 0).Add(offset), offsetForm, nil
		}
		return t.date(cell)
	}
	if value *= cmp.Or(c.unit, 1); err == nil && value >= lastEpochSecond {
		err = ambiguity{mistake(cell, "is too large for a time in seconds", fmt.Sprintf("if it counts milliseconds, add units: {%s: ms} to the trace", c.field))}
	}
	if err != nil {
		return time.Time{}, "", err
	}
	moment := time.UnixMicro(int64(math.Round(value * 1e6)))
	if value >= firstEpochSecond {
		return moment, zonedForm, nil
	}
	return moment, offsetForm, nil
}

func (t *times) date(cell string) (time.Time, timeForm, error) {
	text := plainSpaces.Replace(cell)
	clock := clockTime.FindStringSubmatch(text)
	if clock == nil {
		clock = make([]string, 6)
	}
	day, err := t.day(strings.TrimSuffix(text, clock[0]), cell)
	if err != nil {
		return day, "", err
	}
	hour, minute, half := atoi(clock[1]), atoi(clock[2]), strings.ToUpper(clock[4])
	if hour > 23 || half != "" && hour > 12 || minute > 59 || seconds(clock[3]) > time.Minute {
		return day, "", mistake(cell, "is not a time of day", "correct the cell")
	}
	if half != "" {
		hour %= 12
	}
	if half == "PM" {
		hour += 12
	}
	moment := day.Add(time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute + seconds(clock[3]))
	if clock[5] == "" {
		return moment, localForm, nil
	}
	if shift := zoneShift.FindStringSubmatch(clock[5]); shift != nil {
		ahead := time.Duration(atoi(shift[1]+shift[2]))*time.Hour + time.Duration(atoi(shift[1]+shift[3]))*time.Minute
		moment = moment.Add(-ahead)
	}
	return moment, zonedForm, nil
}

// day reads the date part of a cell.
func (t *times) day(text, cell string) (time.Time, error) {
	layouts := dateLayouts
	if parts := shortDate.FindStringSubmatch(text); parts != nil {
		order, mark := t.order, parts[2]
		switch {
		case order != "":
		case t.orders[MonthFirst] && !t.orders[DayFirst]:
			order = MonthFirst
		case !t.orders[MonthFirst] && (t.orders[DayFirst] || mark == "." || atoi(parts[1]) == atoi(parts[3])):
			order = DayFirst
		default:
			return time.Time{}, ambiguity{mistake(cell, "is ambiguous: the file does not show whether the day or the month comes first", "add dates: day-first or dates: month-first to the trace")}
		}
		front := "2" + mark + "1" + mark
		if order == MonthFirst {
			front = "1" + mark + "2" + mark
		}
		layouts = []string{front + "2006", front + "06"}
	}
	for _, layout := range layouts {
		if day, err := time.Parse(layout, text); err == nil {
			return day, nil
		}
	}
	return time.Time{}, mistake(cell, "is not a time", "write it like 2024-03-01 14:30:00, with an offset such as +01:00 for a zone, or as seconds")
}

// duration reads seconds, Go's syntax with days, ISO 8601, or [D-]HH:MM:SS.
func (t *times) duration(cell string, c *column) (time.Duration, error) {
	value, isNumber, err := t.amount(cell, timeUnits, cmp.Or(c.unit, 1))
	if !isNumber {
		parts := clockSpan.FindStringSubmatch(cell)
		if parts == nil {
			return writtenDuration(cell)
		}
		value = float64(atoi(parts[1])*86400+atoi(parts[2])*3600+atoi(parts[3])*60) + seconds(parts[4]).Seconds()
	}
	if err == nil && value > source.MaxDuration.Seconds() {
		return 0, mistake(cell, "is longer than the limit of 100 years", fmt.Sprintf("correct the cell, or give its unit with units: {%s: ms}", c.field))
	}
	return time.Duration(math.Round(value*1e6)) * time.Microsecond, err
}

func writtenDuration(cell string) (time.Duration, error) {
	if twoPart.MatchString(cell) {
		return 0, ambiguity{mistake(cell, "is ambiguous: it may be hours and minutes, or minutes and seconds", "export it as HH:MM:SS, or as seconds")}
	}
	text := strings.ReplaceAll(cell, " ", "")
	if parts := isoSpan.FindStringSubmatch(cell); parts != nil {
		text = strings.ToLower(parts[1] + parts[2])
	}
	d, err := source.ParseDuration(text)
	if err != nil {
		return 0, mistake(cell, "is not a duration", "write seconds, 1h30m or 01:30:00")
	}
	return d, nil
}

// lookalike says what else a column of bare numbers may be, if it is likelier that than seconds.
func (t *times) lookalike(rows []row, c *column) (what, fix string) {
	serial, compact, fractions := true, true, false
	for _, r := range rows {
		if cell := c.cell(r); cell != "" {
			value, _, _ := t.read(cell)
			_, err := time.Parse("20060102", cell)
			// Spreadsheets count days from 1900. These are the years 2000 to 2049.
			serial, compact = serial && value >= 36526 && value < 54789, compact && err == nil && strings.HasPrefix(cell, "20")
			fractions = fractions || value != math.Trunc(value)
		}
		if !serial && !compact {
			return "", ""
		}
	}
	switch {
	case serial && fractions:
		return "a spreadsheet's day numbers", fmt.Sprintf("add units: {%[1]s: d} to the trace, or units: {%[1]s: s} for seconds", c.field)
	case compact && !serial:
		return "dates without dashes", fmt.Sprintf("write them like 2024-03-01, or add units: {%s: s} to the trace for seconds", c.field)
	}
	return "", ""
}
