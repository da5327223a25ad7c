package sim

import (
	"fmt"
	"io"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
)

func warn(progress io.Writer, message string) {
	if progress != nil {
		fmt.Fprintln(progress, "warning:", report.Plain(message))
	}
}

// warnOfLongWait speaks up where a scenario is on the real clock only for not having chosen one.
func warnOfLongWait(s *scenario.Scenario, progress io.Writer) {
	const long = 5 * time.Minute
	if s.Has("clock") {
		return
	}
	t, err := timeline.Build(s)
	if err != nil {
		return // The worker reports it.
	}
	span := t.LeastSpan()
	if s.Until != nil {
		span = min(span, *s.Until)
	}
	if span >= long {
		warn(progress, fmt.Sprintf("%s takes at least %s on the real clock; write `clock: virtual` to skip idle time, or `clock: real` to keep it",
			s.File, span.Round(time.Second)))
	}
}
