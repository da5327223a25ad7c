package report

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

const (
	terminalRefresh = 200 * time.Millisecond
	logRefresh      = 10 * time.Second
	eraseLine       = "\r\x1b[K"
)

// Progress shows how far a run has come: one changing line on a terminal, and plain lines elsewhere.
type Progress struct {
	w     io.Writer
	label string
	began time.Time
	// columns is the terminal's width, or zero for plain lines.
	columns int
	stop    chan struct{}
	ticking sync.WaitGroup

	mu      sync.Mutex
	doing   string
	planned int
	now     time.Duration
	pods    result.Pods
}

// StartProgress reports to w until Stop. With plain set it writes lines even to a terminal.
func StartProgress(w io.Writer, label string, plain bool) *Progress {
	p := &Progress{w: w, label: label, began: time.Now(), doing: "starting", stop: make(chan struct{})}
	refresh := logRefresh
	if f, ok := w.(*os.File); ok && !plain && os.Getenv("TERM") != "dumb" && os.Getenv("CI") == "" {
		if columns, _, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
			p.columns, refresh = columns, terminalRefresh
		}
	}
	p.ticking.Go(func() {
		for ticks := time.Tick(refresh); ; {
			select {
			case <-ticks:
				p.mu.Lock()
				p.draw()
				p.mu.Unlock()
			case <-p.stop:
				return
			}
		}
	})
	return p
}

// Note takes a record, and the pods' states after it.
func (p *Progress) Note(r event.Record, pods result.Pods) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now, p.pods = max(p.now, r.At), pods
	doing := p.doing
	switch {
	case r.Stage != nil:
		doing = r.Stage.Doing
	case r.Started != nil:
		doing, p.planned = "replaying", r.Started.PlannedPods
	}
	if doing != p.doing {
		p.doing = doing
		p.draw()
	}
}

func (p *Progress) draw() {
	line := fmt.Sprintf("[%5.1fs] %s: %s", time.Since(p.began).Seconds(), Plain(p.label), Plain(p.doing))
	if p.pods.Submitted > 0 {
		states := podStates(p.pods)
		states[0] = fmt.Sprintf("%s of %s pods", integer(p.pods.Submitted), integer(max(p.planned, p.pods.Submitted)))
		line += fmt.Sprintf(" at %s: %s", Seconds(p.now.Seconds()), strings.Join(states, ", "))
	}
	if p.columns == 0 {
		fmt.Fprintln(p.w, line)
		return
	}
	// A line that wraps could not be erased.
	fmt.Fprintf(p.w, "%s%.*s", eraseLine, p.columns-1, line)
}

// Stop ends the reports, and leaves a terminal's line empty.
func (p *Progress) Stop() {
	close(p.stop)
	p.ticking.Wait()
	if p.columns > 0 {
		fmt.Fprint(p.w, eraseLine)
	}
}
