package echo

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// gRPC with one message type is a few lines over HTTP/2, and without the
// library the app builds in seconds. The format is in
// https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-HTTP2.md.
const (
	grpcPrefix      = "/waypost.test.Echo/"
	grpcContentType = "application/grpc"
	maxMessage      = 1 << 20
	stringValueTag  = 0x0a // field 1, length-delimited
)

func serveGRPC(m method) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", grpcContentType)
		argument, err := readMessage(r.Body)
		if err == nil {
			err = m(r, argument, func(value string) { sendNow(w, encodeMessage(value)) })
		}
		if err != nil {
			w.Header().Set("Grpc-Status", "3") // INVALID_ARGUMENT
			w.Header().Set("Grpc-Message", err.Error())
			return
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}
}

func encodeMessage(value string) []byte {
	message := append(binary.AppendUvarint([]byte{stringValueTag}, uint64(len(value))), value...)
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

// readMessage returns io.EOF where the stream ends between messages.
func readMessage(r io.Reader) (string, error) {
	var header [5]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return "", err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if header[0] != 0 || size > maxMessage {
		return "", errors.New("gRPC message is compressed or too large")
	}
	if size == 0 {
		return "", nil
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(r, message); err != nil {
		return "", fmt.Errorf("gRPC message is cut short: %w", io.ErrUnexpectedEOF)
	}
	length, n := binary.Uvarint(message[1:])
	if message[0] != stringValueTag || n <= 0 || length != uint64(len(message)-1-n) {
		return "", errors.New("gRPC message is not a StringValue")
	}
	return string(message[1+n:]), nil
}

// readGRPC returns the messages that arrived, even with an error.
func readGRPC(resp *http.Response) (messages []string, err error) {
	for {
		message, err := readMessage(resp.Body)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return messages, err
		}
		messages = append(messages, message)
	}
	fields := resp.Trailer
	if fields.Get("Grpc-Status") == "" {
		fields = resp.Header // a reply of trailers only
	}
	if status := fields.Get("Grpc-Status"); status != "0" {
		return messages, fmt.Errorf("gRPC status %q: %s", status, fields.Get("Grpc-Message"))
	}
	return messages, nil
}
