package source

import (
	"bufio"
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// TextStream converts as Text does, for input that is too large to hold. It does not look for damage.
func TextStream(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	// A failure comes up again at the next read.
	opening, _ := buffered.Peek(2)
	r = buffered
	if order, ok := utf16Order(opening); ok {
		r = transform.NewReader(r, unicode.UTF16(order, unicode.UseBOM).NewDecoder())
	}
	return transform.NewReader(r, &lineEnds{previous: '\n'})
}

// lineEnds makes every line end an LF, and drops the byte order marks that open a line.
type lineEnds struct {
	transform.NopResetter
	previous byte
}

func (l *lineEnds) Transform(dst, src []byte, atEOF bool) (written, taken int, err error) {
	mark := []byte("\ufeff")
	for taken < len(src) {
		c, rest := src[taken], src[taken:]
		opensLine := l.previous == '\n' || l.previous == '\r'
		switch {
		case opensLine && bytes.HasPrefix(rest, mark):
			l.previous, taken = '\n', taken+len(mark)
			continue
		case opensLine && !atEOF && bytes.HasPrefix(mark, rest):
			return written, taken, transform.ErrShortSrc
		case c == '\n' && l.previous == '\r':
		case written == len(dst):
			return written, taken, transform.ErrShortDst
		case c == '\r':
			dst[written], written = '\n', written+1
		default:
			dst[written], written = c, written+1
		}
		l.previous, taken = c, taken+1
	}
	return written, taken, nil
}
