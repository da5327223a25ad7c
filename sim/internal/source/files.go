package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// MaxFileSize is the largest file that is read, in bytes.
const MaxFileSize = 256 << 20

const splitFix = "split it into smaller files"

// Files is where named files are found. An embed.FS will do, and nil means the machine's own files.
type Files = fs.FS

// Open opens a file or folder. Its error is a Problem without a position, for the caller to place.
func Open(files Files, path string) (fs.File, fs.FileInfo, error) {
	open := func(name string) (fs.File, error) { return os.Open(name) }
	if files != nil {
		open, path = files.Open, filepath.ToSlash(path)
	}
	file, err := open(path)
	if err != nil {
		return nil, nil, unreadable(path, err)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, unreadable(path, errors.Join(err, file.Close()))
	}
	return file, info, nil
}

// ReadFile returns the bytes of a file. Its error is a Problem without a position, for the caller to place.
func ReadFile(files Files, path string) ([]byte, error) {
	return ReadUpTo(files, path, MaxFileSize, splitFix)
}

// ReadDocuments is ReadFile for a file that Documents is to read.
func ReadDocuments(files Files, path string) ([]byte, error) {
	return ReadUpTo(files, path, MaxDocumentSize, splitFix)
}

// ReadUpTo is ReadFile for a kind of file with a lower limit. A file past it is refused unread, with that fix.
func ReadUpTo(files Files, path string, limit int64, fix string) ([]byte, error) {
	file, info, err := Open(files, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	tooLarge := Problem{Cause: fmt.Sprintf("%s is larger than the limit of %d MiB", path, limit>>20), Fix: fix}
	switch {
	case info.IsDir():
		return nil, Problem{Cause: path + " is a folder", Fix: "name a file"}
	case info.Size() > limit:
		return nil, tooLarge
	}
	// A pipe has no size until it has been read.
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	switch {
	case err != nil:
		return nil, unreadable(path, err)
	case int64(len(data)) > limit:
		return nil, tooLarge
	}
	return data, nil
}

func unreadable(path string, err error) Problem {
	if errors.Is(err, fs.ErrNotExist) {
		return Problem{Cause: path + " does not exist", Fix: "check the path; those inside a scenario start from the scenario's folder"}
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return Problem{Cause: fmt.Sprintf("cannot read %s: %v", path, err), Fix: "check the path and its permissions"}
}

// Text returns data as UTF-8 with LF line ends and no byte order mark. It takes UTF-8 and UTF-16.
func Text(name string, data []byte) ([]byte, error) {
	const fix = "save the file as UTF-8 text"
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return nil, Problems{{Position{name, 1}, "the file starts as UTF-16 but is cut short or damaged", fix}}
		}
		data = decoded
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	// Files joined end to end bring their marks with them.
	data = bytes.ReplaceAll(bytes.TrimLeft(data, "\ufeff"), []byte("\n\ufeff"), []byte("\n"))
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return data, nil
	}
	at := Position{name, 1}
	for line := range bytes.Lines(data) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			break
		}
		at.Line++
	}
	return nil, Problems{{at, "this line is not text in UTF-8 or UTF-16", fix}}
}

// utf16Order knows UTF-16 by its mark, or by the zero byte beside an opening ASCII character.
func utf16Order(data []byte) (order unicode.Endianness, ok bool) {
	switch {
	case len(data) < 2:
		return order, false
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return order, false
}
