package worker

import (
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/event"
)

const (
	// flushInterval batches records, so that the parent does not wake for each on the cores being measured.
	flushInterval = 50 * time.Millisecond
	// maxUnsent bounds memory if the parent stops reading. Only then does put wait.
	maxUnsent = 64 << 20
)

// outbox sends records down the pipe without making their senders wait for it.
type outbox struct {
	// writing is taken before mu, and keeps batches in order.
	writing sync.Mutex
	pipe    io.Writer

	mu     sync.Mutex
	unsent []byte
	err    error
	closed bool
}

func newOutbox(pipe io.Writer) *outbox { return &outbox{pipe: pipe} }

func (o *outbox) put(r event.Record) {
	line, err := json.Marshal(r)
	o.mu.Lock()
	switch {
	case o.closed:
	case err != nil:
		o.err = err
	default:
		if len(o.unsent) == 0 {
			time.AfterFunc(flushInterval, o.flush)
		}
		o.unsent = append(append(o.unsent, line...), '\n')
	}
	full := len(o.unsent) > maxUnsent
	o.mu.Unlock()
	if full {
		o.flush()
	}
}

func (o *outbox) flush() {
	o.writing.Lock()
	defer o.writing.Unlock()
	o.mu.Lock()
	batch := o.unsent
	o.unsent = nil
	o.mu.Unlock()
	// The pipe only breaks when the parent has died, which the reader of stdin acts on.
	_, _ = o.pipe.Write(batch)
}

func (o *outbox) close(end ending) {
	o.mu.Lock()
	if o.err != nil && end.Error == "" {
		end.Error = "encoding the event log: " + o.err.Error()
	}
	line, err := json.Marshal(end)
	if err == nil {
		o.unsent = fmt.Appendf(o.unsent, "%s%s\n", endingPrefix, line)
	}
	o.closed = true
	o.mu.Unlock()
	o.flush()
}
