package inprocess

import (
	"bytes"
	"context"
	"io"
	"sync"
)

// pipeBytes is how far a handler may run ahead of its client. It bounds the memory that a large initial list takes.
const pipeBytes = 1 << 20

// pipe is a buffered io.Pipe that wakes its reader only on a flush or when full, not for each part of an event.
type pipe struct {
	request context.Context
	cancel  func()

	mu      sync.Mutex
	changed sync.Cond
	buffer  bytes.Buffer
	ended   error
}

func newPipe(request context.Context, cancel func()) *pipe {
	p := &pipe{request: request, cancel: cancel}
	p.changed.L = &p.mu
	context.AfterFunc(request, p.flush)
	return p
}

func (p *pipe) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.buffer.Len() >= pipeBytes {
		if err := p.request.Err(); err != nil {
			return 0, err
		}
		p.changed.Broadcast()
		p.changed.Wait()
	}
	return p.buffer.Write(data)
}

func (p *pipe) flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changed.Broadcast()
}

// finish makes Read return err, or io.EOF if that is nil, once the buffer is empty.
func (p *pipe) finish(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		err = io.EOF
	}
	if p.ended == nil {
		p.ended = err
	}
	p.changed.Broadcast()
}

func (p *pipe) Read(into []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.buffer.Len() == 0 {
		if p.ended != nil {
			return 0, p.ended
		}
		p.changed.Broadcast() // A writer may be waiting for room.
		p.changed.Wait()
	}
	return p.buffer.Read(into)
}

func (p *pipe) Close() error {
	p.finish(nil)
	p.cancel()
	return nil
}
