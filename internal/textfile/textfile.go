// Package textfile reads small text files however an editor saved them.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"
	"unicode/utf16"
)

// MaxSize is the size of the largest file that Read accepts.
const MaxSize = 1 << 20

// ErrTooLarge is returned for a file above MaxSize.
var ErrTooLarge = errors.New("the file is larger than the limit of 1 MiB")

// Read returns a file's text, cleaned by Clean.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err := errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	if len(data) > MaxSize {
		return "", ErrTooLarge
	}
	return Clean(data), nil
}

// Clean decodes UTF-16, drops byte order marks and ends every line with "\n".
// Marks at the start of later lines come from joining files with cat.
func Clean(data []byte) string {
	text := string(data)
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) >= 4 && data[0] != 0 && data[1] == 0 && data[3] == 0:
		text = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) >= 4 && data[0] == 0 && data[1] != 0 && data[2] == 0:
		text = fromUTF16(data, binary.BigEndian)
	}
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	text = strings.ReplaceAll(strings.TrimLeft(text, "\ufeff"), "\n\ufeff", "\n")
	return strings.TrimSuffix(text, "\x1a") // the end-of-file mark of DOS tools
}

func fromUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}
