package main

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
	"sigs.k8s.io/yaml"

	"github.com/fleetsim/fleetsim/fixtures"
	"github.com/fleetsim/fleetsim/scenarios"
)

// call is one use of fleetsim in a shell script.
type call struct {
	args []string
	// stdout is the file after a >, if there is one.
	stdout string
}

// callsIn finds them wherever they are: in pipelines, lists and substitutions.
func callsIn(t *testing.T, script string) (calls []call) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	require.NoError(t, err, script)
	config := &expand.Config{Env: expand.FuncEnviron(func(name string) string {
		return map[string]string{"JOB_COMPLETION_INDEX": "1"}[name]
	})}
	var statements []*syntax.Stmt
	syntax.Walk(file, func(node syntax.Node) bool {
		if statement, ok := node.(*syntax.Stmt); ok {
			statements = append(statements, statement)
		}
		return true
	})
	for _, statement := range statements {
		command, ok := statement.Cmd.(*syntax.CallExpr)
		if !ok {
			continue
		}
		words := command.Args
		if len(words) > 2 && words[0].Lit() == "go" && words[1].Lit() == "run" {
			words = words[2:]
		}
		if len(words) == 0 || path.Base(words[0].Lit()) != "fleetsim" {
			continue
		}
		var c call
		c.args, err = expand.Fields(config, words[1:]...)
		require.NoError(t, err, script)
		for _, redirect := range statement.Redirs {
			if redirect.Op == syntax.RdrOut && redirect.N == nil {
				c.stdout = redirect.Word.Lit()
			}
		}
		calls = append(calls, c)
	}
	return calls
}

// script is what a block has the shell run.
func script(t *testing.T, b block) string {
	var lines []string
	switch {
	case b.language == "sh":
		return b.text
	case b.language == "console":
		continued := false
		for line := range strings.SplitSeq(b.text, "\n") {
			if typed, prompted := strings.CutPrefix(line, "$ "); prompted || continued {
				lines, continued = append(lines, typed), strings.HasSuffix(line, `\`)
			}
		}
	case isWorkflow(t, b):
		var workflow struct {
			Jobs map[string]struct{ Steps []struct{ Run string } }
		}
		require.NoError(t, yaml.Unmarshal([]byte(b.text), &workflow))
		for _, job := range workflow.Jobs {
			for _, step := range job.Steps {
				lines = append(lines, step.Run)
			}
		}
	}
	return strings.Join(lines, "\n")
}

// parse takes a command line as far as it can go without running it.
func parse(t *testing.T, args []string) error {
	root := newRootCommand(nil)
	root.InitDefaultHelpCmd()
	cmd, args, err := root.Find(args)
	if err != nil {
		return err
	}
	if cmd.DisableFlagParsing {
		// Only a process of its own builds such a command's flags. It parses them, and stops at --help.
		i := start(t, slices.Concat([]string{cmd.Name()}, args, []string{"--help"})...)
		if i.wait(); i.status != exitPassed {
			return errors.New(i.stderr.String())
		}
		return nil
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	if err := cmd.ParseFlags(args); err != nil {
		return err
	}
	if cmd.Flags().Changed("help") {
		return nil
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), checkNames(cmd))
}

// checkNames takes a word with no dot or slash for a built-in, where one can stand.
func checkNames(cmd *cobra.Command) error {
	names, known := cmd.Flags().Args(), cmd.ValidArgs
	if cmd.Flags().Lookup("set") != nil {
		known = scenarios.Names()
	} else if policies, err := cmd.Flags().GetStringArray("policy"); err == nil {
		names, known = policies, append(fixtures.PolicyNames(), "library")
	}
	for _, name := range names {
		if known != nil && !strings.ContainsAny(name, "./") && !slices.Contains(known, name) {
			return fmt.Errorf("there is no built-in %s", name)
		}
	}
	return nil
}

func TestTheManualsCommandLinesParse(t *testing.T) {
	used := map[string]bool{}
	for _, b := range blocks(t, "sh", "console", "yaml") {
		for _, c := range callsIn(t, script(t, b)) {
			assert.NoError(t, parse(t, c.args), "%s: fleetsim %s", b, strings.Join(c.args, " "))
			used[b.language] = true
		}
	}
	assert.Len(t, used, 3, "one kind of block gave no command lines")
}

func TestEveryHelpHasExamplesThatParse(t *testing.T) {
	root := newRootCommand(nil)
	for _, cmd := range append(root.Commands(), root) {
		words := strings.Fields(cmd.CommandPath())[1:]
		assert.Contains(t, start(t, append(words, "--help")...).exits(exitPassed).stdout.String(), cmd.Example)
		calls := callsIn(t, cmd.Example)
		assert.NotEmpty(t, calls, cmd.CommandPath())
		for _, c := range calls {
			assert.NoError(t, parse(t, c.args), "%s --help: fleetsim %s", cmd.CommandPath(), strings.Join(c.args, " "))
		}
	}
}

func TestAWrongExampleWouldBeCaught(t *testing.T) {
	for line, want := range map[string]string{
		"fleetsim rnu quickstart":                        "unknown command",
		"true | fleetsim run quickstart --jsno":          "unknown flag",
		"x=$(fleetsim run quickstart --repeat many)":     "invalid argument",
		"go run ./cmd/fleetsim run quickstart mine.yaml": "takes one scenario",
		"bin/fleetsim compare quickstart quikstart &":    "no built-in quikstart",
		"fleetsim check deploy/ --policy sidecars":       "no built-in sidecars",
		"fleetsim scheduler --confg config.yaml":         "unknown flag",
	} {
		calls := callsIn(t, line)
		require.Len(t, calls, 1, line)
		assert.ErrorContains(t, parse(t, calls[0].args), want)
	}
}

// The other commands need the reader's own files, run until stopped, or take minutes.
func TestTheReadmesFirstStepsRun(t *testing.T) {
	var calls []call
	for _, b := range blocks(t, "sh", "console") {
		if b.page == "README.md" {
			calls = append(calls, callsIn(t, script(t, b))...)
		}
	}
	dir, done := t.TempDir(), map[string]bool{}
	t.Chdir(dir)
	for _, c := range calls {
		line := strings.Join(c.args, " ")
		if done[line] || !slices.Contains([]string{"run", "scenarios", "validate", "report", "schema", "policies", "version"}, c.args[0]) {
			continue
		}
		done[line] = true
		if i := start(t, c.args...).exits(exitPassed); c.stdout != "" {
			save(t, dir, c.stdout, i.stdout.String())
		}
	}
	assert.True(t, done["run quickstart"])
	assert.FileExists(t, filepath.Join(dir, "results", "report.html"))
}
