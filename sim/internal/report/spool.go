package report

import (
	"bufio"
	"errors"
	"io"
	"os"
)

// Spool holds a stream on disk until it is published. Its file has no name, so nothing is left if the process is killed.
type Spool struct {
	file     *os.File
	buffered *bufio.Writer
}

// NewSpool starts a spool on dir's disk.
func NewSpool(dir string) (*Spool, error) {
	file, err := os.CreateTemp(dir, ".spool")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Spool{file, bufio.NewWriterSize(file, 64<<10)}, nil
}

func (s *Spool) Write(p []byte) (int, error) {
	n, err := s.buffered.Write(p)
	return n, reason(err)
}

// CopyTo writes out all that the spool holds.
func (s *Spool) CopyTo(w io.Writer) error {
	if err := s.buffered.Flush(); err != nil {
		return err
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err := io.Copy(w, s.file)
	return err
}

// Discard frees the spool's space. It does nothing to a nil spool.
func (s *Spool) Discard() {
	if s != nil {
		_ = s.file.Close()
	}
}
