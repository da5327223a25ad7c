package source

import "context"

// Interruptible returns what read does, or ctx's error as soon as ctx ends. Reading a terminal or a pipe
// cannot be cancelled, so read is left to finish alone, and must change nothing that the caller goes on to use.
func Interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
