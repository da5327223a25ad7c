package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

const gibibyte = 1 << 30

// row is one line of the table.
type row struct {
	what, figures string
	// value is NaN if it could not be measured.
	value  float64
	unit   string
	target *target
}

type target struct {
	limit   float64
	atLeast bool
}

func atLeast(limit float64) *target { return &target{limit, true} }
func atMost(limit float64) *target  { return &target{limit, false} }

// number gives three significant digits, and all those before the point.
func number(v float64) string {
	if math.IsNaN(v) {
		return "none"
	}
	if math.Abs(v) < 100 {
		v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	return strconv.FormatFloat(v, 'f', 0, 64)
}

func (r row) cells(judged bool) (value, goal, verdict string) {
	if value = number(r.value) + r.unit; r.unit == "%" {
		value = fmt.Sprintf("%.2f%%", r.value)
	}
	if r.target != nil {
		goal = "at most " + number(r.target.limit) + r.unit
		if r.target.atLeast {
			goal = "at least " + number(r.target.limit) + r.unit
		}
	}
	switch {
	case math.IsNaN(r.value):
		return "", goal, "not measured"
	case r.target == nil:
		return value, "", ""
	case !judged:
		return value, goal, "not judged"
	case r.target.atLeast && r.value >= r.target.limit, !r.target.atLeast && r.value <= r.target.limit:
		return value, goal, "met"
	}
	return value, goal, "**missed**"
}

func writeRow(w io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`)
	}
	fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
}

// runCases goes on after a case that fails. A missed target is a result, and no error.
func (b *bench) runCases(ctx context.Context, stdout io.Writer, chosen []benchCase) (err error) {
	version, err := exec.CommandContext(ctx, b.binary, "--version").Output()
	if _, missing := os.Stat(scenarioDir); err != nil || missing != nil {
		return fmt.Errorf("run `make build` first, and run this from the top of the repository: %w", errors.Join(err, missing))
	}
	if b.out, err = filepath.Abs(b.out); err != nil {
		return err
	}
	if err := os.MkdirAll(b.out, 0o755); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(b.out, "table.md"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	w := io.MultiWriter(stdout, file)
	fmt.Fprintf(w, "%s on %s/%s with %d CPUs.\n", strings.TrimSpace(string(version)), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if b.scale < 1 {
		fmt.Fprintf(w, "Every size is scaled by %g, so the cases are smaller than their names.\n", b.scale)
	}
	fmt.Fprint(w, "\n| Case | Figures | Result | Target | Verdict |\n|---|---|---|---|---|\n")
	for _, c := range chosen {
		began := time.Now()
		rows, caseErr := c.measure(b, ctx)
		for _, r := range rows {
			value, goal, verdict := r.cells(b.scale == 1)
			writeRow(w, r.what, r.figures, value, goal, verdict)
		}
		if ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		if caseErr != nil {
			reason, _, _ := strings.Cut(caseErr.Error(), "\n")
			writeRow(w, c.about, reason, "", "", "**failed**")
			err = errors.Join(err, fmt.Errorf("%s: %w", c.name, caseErr))
		}
		fmt.Fprintf(b.log, "  %s took %.0f s\n", c.name, time.Since(began).Seconds())
	}
	fmt.Fprintln(b.log, "The results are in", b.out)
	return err
}
