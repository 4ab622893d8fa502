package probe

import (
	"errors"
	"io"
	"testing"
)

func TestOutputThatIsCutShortIsAskedForAgain(t *testing.T) {
	const page = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\na: 1"
	read := func(outputs ...string) (Reading, error) {
		return Read(func() ([]byte, error) {
			next := outputs[0]
			outputs = outputs[1:]
			return []byte(next), nil
		})
	}
	if r, err := read("", page[:len(page)-1], page+page); err != nil || r.stats["a"] != 1 {
		t.Errorf("after two short outputs got %v, %v", r, err)
	}
	if _, err := read("", "", page); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("after three short outputs got %v", err)
	}
}
