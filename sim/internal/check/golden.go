package check

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/fleetsim/fleetsim/sim/internal/check/render"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

const (
	goldenHeader = "# What admission policies do to each object. Written by fleetsim check --update-golden."
	goldenFix    = "if the change is intended, run again with --update-golden"

	// goldenFormat follows formatPrefix on a line of its own. Raise it with any change that an older release would misread.
	goldenFormat = 1
	formatPrefix = "# format: "
)

// golden is a file of diffs. It holds no paths or lines and is sorted, so that moving an object changes nothing.
type golden struct {
	path   string
	update bool
	// sections and lines are keyed by the diff's title.
	sections map[string][]string
	lines    map[string]int
}

// readGolden returns nil without a path.
func readGolden(path string, update bool) (*golden, error) {
	flag := source.Position{File: "--golden"}
	if path == "" {
		if update {
			return nil, source.Problem{Position: source.Position{File: "--update-golden"}, Cause: "there is no file to update", Fix: "add --golden FILE"}
		}
		return nil, nil
	}
	g := &golden{path: path, update: update, sections: map[string][]string{}, lines: map[string]int{}}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if update {
			return g, nil
		}
		return nil, source.Problem{Position: flag, Cause: path + " does not exist", Fix: "write it with --update-golden"}
	}
	data, err := source.ReadFile(nil, path)
	if err == nil {
		data, err = source.Text(path, data)
	}
	if err != nil {
		return nil, err
	}
	if len(data) > 0 && !strings.HasPrefix(string(data), goldenHeader) {
		return nil, source.Problem{Position: source.Position{File: path, Line: 1}, Cause: "this is not a golden file, and was left as it is", Fix: "give --golden another path"}
	}
	var title string
	for i, line := range strings.Split(string(data), "\n") {
		written, isFormat := strings.CutPrefix(line, formatPrefix)
		format, _ := strconv.Atoi(written) // Anything else is a comment.
		switch {
		case isFormat && format > goldenFormat:
			return nil, source.Problem{
				Position: source.Position{File: path, Line: i + 1},
				Cause:    fmt.Sprintf("this golden file has format %d, and this release reads up to %d", format, goldenFormat), Fix: "upgrade fleetsim",
			}
		case strings.TrimSpace(line) == "" || line[0] == '#':
		case line[0] == ' ':
			g.sections[title] = append(g.sections[title], line)
		default:
			title, g.lines[line] = line, i+1
		}
	}
	return g, nil
}

// judge adds an error for each diff that is not the recorded one. A denial on record is expected, and so no error.
func (g *golden) judge(report *verdict.Report) error {
	sections := map[string][]string{}
	for _, d := range report.Diffs {
		title := render.Escaped(d.Title())
		sections[title] = append(sections[title], render.DiffLines(d)...)
	}
	if g.update {
		if err := g.write(sections); err != nil {
			return source.Problem{Position: source.Position{File: "--golden"}, Cause: err.Error(), Fix: "name a file that can be written"}
		}
	}
	judged := map[string]bool{}
	for i := range report.Objects {
		object := &report.Objects[i]
		if object.Object == "" {
			continue
		}
		asRecorded := true
		for _, pods := range []bool{false, true} {
			title := render.Escaped(verdict.Diff{Object: object.Object, Pods: pods}.Title())
			if !slices.Equal(g.sections[title], sections[title]) {
				asRecorded = false
				object.Findings = append(object.Findings, verdict.Finding{
					Severity: verdict.Error, File: object.File, Line: object.Line, Object: object.Object, Rule: verdict.RuleGolden, Fix: goldenFix,
					Message: fmt.Sprintf("what the policies do to %s is not what %s records:%s", title, g.path, mismatch(g.sections[title], sections[title])),
				})
			}
			judged[title] = true
		}
		for j, finding := range object.Findings {
			if asRecorded && finding.Rule == verdict.RulePolicyDenied {
				object.Findings[j].Severity, object.Findings[j].Fix = verdict.Info, "none is needed: the golden file expects this denial"
			}
		}
	}
	for _, title := range slices.Sorted(maps.Keys(g.sections)) {
		if line := max(1, g.lines[title]); !judged[title] {
			report.Objects = append(report.Objects, verdict.Object{File: g.path, Line: line, Findings: []verdict.Finding{{
				Severity: verdict.Error, File: g.path, Line: line, Rule: verdict.RuleGolden, Fix: goldenFix,
				Message: "the golden file records " + source.Quote(title) + ", which is not in the input",
			}}})
		}
	}
	return nil
}

func mismatch(recorded, now []string) string {
	var text strings.Builder
	for _, op := range difflib.NewMatcher(recorded, now).GetOpCodes() {
		if op.Tag == 'e' {
			continue
		}
		for _, line := range recorded[op.I1:op.I2] {
			text.WriteString("\nrecorded: " + strings.TrimSpace(line))
		}
		for _, line := range now[op.J1:op.J2] {
			text.WriteString("\nnow:      " + strings.TrimSpace(line))
		}
	}
	return text.String()
}

func (g *golden) write(sections map[string][]string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n%s%d\n", goldenHeader, formatPrefix, goldenFormat)
	for _, title := range slices.Sorted(maps.Keys(sections)) {
		fmt.Fprintf(&text, "\n%s\n%s\n", title, strings.Join(sections[title], "\n"))
	}
	g.sections = sections
	if err := os.MkdirAll(filepath.Dir(g.path), 0o777); err != nil {
		return err
	}
	// A golden file that is a link stays one.
	path, err := filepath.EvalSymlinks(g.path)
	if err != nil {
		path = g.path
	}
	return report.Publish(filepath.Dir(path), report.File{Name: filepath.Base(path), Write: func(w io.Writer) error {
		_, err := io.WriteString(w, text.String())
		return err
	}})
}
