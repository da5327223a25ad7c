// Command bench measures bin/fleetsim against its targets, and against the stock control plane on
// the same machine. Run it from the top of the repository: go run ./bench -list.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/fleetsim/fleetsim/bench/internal/stack"
)

// A case measures one or more rows of the table.
type benchCase struct {
	name string
	// seconds is about what it takes by itself on two cores. Cases share the runs that they have in common.
	seconds int
	// timed is false if its result is no speed, and so does not need a quiet machine.
	timed   bool
	about   string
	measure func(*bench, context.Context) ([]row, error)
}

var cases = []benchCase{
	{"launch", 50, true, "launch to 1,000 Ready whole-GPU nodes, against stock", (*bench).launch},
	{"whole-1000", 100, true, "a burst on 1,000 whole-GPU nodes, against stock", (*bench).whole1000},
	{"mig-100", 90, true, "a burst on 100 MIG nodes, against stock", (*bench).mig100},
	{"profiles", 60, true, "the indexed profile against the stock profile on 100 MIG nodes", (*bench).profiles},
	{"packed", 40, true, "the packed profile against indexed on 100 MIG nodes", (*bench).packed},
	{"churn", 150, true, "churn on a fleet that is 90% full, whole and MIG, against filling it", (*bench).churn},
	{"virtual-span", 35, true, "the same events over 30 days and over an hour", (*bench).virtualSpan},
	{"virtual-speed", 30, true, "the virtual clock against the real one on 1,000 nodes", (*bench).virtualSpeed},
	{"mig-1000", 140, true, "a burst on 1,000 MIG nodes, against 100", (*bench).mig1000},
	{"whole-5000", 240, true, "20,000 pods on 5,000 whole-GPU nodes, against 2,000 on 500", (*bench).whole5000},
	{"idle-5000", 120, true, "5,000 idle nodes stay Ready on their leases", (*bench).idle5000},
	{"growth", 1200, true, "100,000 pods through one fleet on the virtual clock, against 10,000", (*bench).growth},
	{"gate", 1000, true, "false alarms and catches of `fleetsim compare`", (*bench).gate},
	{"mig-1000-memory", 380, false, "memory on 1,000 MIG nodes, against stock", (*bench).mig1000Memory},
	{"mig-2000", 120, false, "memory on 2,000 MIG nodes", (*bench).mig2000},
	{"backlog", 50, false, "scheduling attempts per departure with 5,000 pods waiting", (*bench).backlog},
	{"nodes", 150, false, "nodes that each profile needs for the same wait on a MIG mix", (*bench).nodes},
	{"alibaba", 400, false, "GPUs allocated on Alibaba's trace, seeds 42 to 44 (needs -traces)", (*bench).alibaba},
}

func main() {
	stack.Serve()
	b := &bench{log: os.Stderr}
	names := flag.String("cases", "all", "comma-separated `names` of cases, or all, timed or untimed")
	list := flag.Bool("list", false, "list the cases, and run none")
	flag.StringVar(&b.binary, "fleetsim", "bin/fleetsim", "the `binary` to measure")
	flag.StringVar(&b.out, "out", "bin/bench/"+time.Now().Format("20060102-150405"), "`folder` for the table and each run's results")
	flag.StringVar(&b.traces, "traces", "", "`folder` with "+alibabaNodes+" and "+alibabaPods)
	flag.Float64Var(&b.scale, "scale", 1, "shrink fleets, loads and repeats by this `factor`, to try the cases out; nothing is judged")
	flag.IntVar(&b.gateRuns, "gate-runs", 0, "`runs` on each side of a comparison in the gate case, in place of compare's default")
	flag.Parse()
	chosen, err := choose(*names)
	if err == nil && (flag.NArg() > 0 || !(b.scale > 0 && b.scale <= 1) || b.gateRuns < 0) {
		err = errors.New("bench takes only flags, with -scale above 0 and up to 1, and -gate-runs from 0")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	if *list {
		err = writeList(os.Stdout, chosen)
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = b.runCases(ctx, os.Stdout, chosen)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// choose keeps the order of cases, so that a shared run is made by the case that times it.
func choose(list string) (chosen []benchCase, err error) {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.ContainsFunc(cases, func(c benchCase) bool { return c.answersTo(name) }) {
			return nil, fmt.Errorf("there is no case %q; -list shows them", name)
		}
	}
	for _, c := range cases {
		if slices.ContainsFunc(names, c.answersTo) {
			chosen = append(chosen, c)
		}
	}
	return chosen, nil
}

func (c benchCase) answersTo(name string) bool {
	return name == c.name || name == "all" || name == c.group()
}

func (c benchCase) group() string {
	if c.timed {
		return "timed"
	}
	return "untimed"
}

func writeList(w io.Writer, chosen []benchCase) error {
	table, total := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), 0
	for _, c := range chosen {
		fmt.Fprintf(table, "%s\t%d s\t%s\t%s\n", c.name, c.seconds, c.group(), c.about)
		total += c.seconds
	}
	fmt.Fprintf(table, "in all\t%d s\t\ton two cores, and less for the runs that cases share\n", total)
	return table.Flush()
}
