package ops

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/messenger/messenger/transport"
)

// maxRequestSize leaves room beside the largest body for headers, however they are escaped.
const maxRequestSize = transport.MaxBody + 8*transport.MaxHeaders

// ErrRequestTooLarge refuses a request that was not read to its end.
var ErrRequestTooLarge = errors.New("the message is past the limit of 16 MiB; store the data elsewhere and send a reference to it")

// AsText reads r as UTF-8, or as what its byte-order mark says.
func AsText(r io.Reader) io.Reader {
	return transform.NewReader(r, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))
}

// eachRequest visits the requests in JSON Lines or in one JSON array. It names
// the line of a request that is malformed or that visit refuses.
func eachRequest(source io.ReaderAt, visit func(*DispatchRequest) error) error {
	text := func() io.Reader { return AsText(io.NewSectionReader(source, 0, math.MaxInt64)) }
	r := &requestReader{text: text()}
	r.decoder = json.NewDecoder(r)
	err := r.readAll(visit)
	if err == nil {
		return nil
	}
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = errors.New("not UTF-8 text; save the file as UTF-8")
	}
	return fmt.Errorf("line %d: %w", lineAfter(text(), r.start), err)
}

// A requestReader feeds its decoder no more than one request may take.
type requestReader struct {
	text    io.Reader
	decoder *json.Decoder
	read    int64
	start   int64 // where the previous request ended
}

func (r *requestReader) Read(p []byte) (int, error) {
	if r.read-r.start > maxRequestSize {
		return 0, ErrRequestTooLarge
	}
	n, err := r.text.Read(p)
	r.read += int64(n)
	return n, err
}

func (r *requestReader) readAll(visit func(*DispatchRequest) error) error {
	inArray := r.decoder.More() && r.nextByte() == '['
	if inArray {
		_, _ = r.decoder.Token() // the bracket that we have seen
	}
	for r.more() {
		request, err := decodeDispatchRequest(r.decoder)
		if errors.Is(err, io.EOF) { // after a comma
			break
		}
		if err == nil {
			err = visit(&request)
		}
		if err != nil {
			return err
		}
	}
	if inArray {
		if err := r.closeArray(); err != nil {
			return err
		}
	}
	return r.expectEnd()
}

func (r *requestReader) nextByte() byte {
	var next [1]byte
	for buffered := r.decoder.Buffered(); ; {
		if _, err := buffered.Read(next[:]); err != nil || !isBetweenValues(next[0]) {
			return next[0]
		}
	}
}

func (r *requestReader) more() bool {
	r.start = r.decoder.InputOffset()
	return r.decoder.More()
}

func (r *requestReader) closeArray() error {
	_, err := r.decoder.Token()
	if errors.Is(err, io.EOF) {
		return errors.New("the array has no closing ]; check that the file is complete")
	}
	if err != nil {
		return explainRequestError(err)
	}
	r.start = r.decoder.InputOffset()
	return nil
}

func (r *requestReader) expectEnd() error {
	switch _, err := r.decoder.Token(); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return explainRequestError(err)
	}
	return errors.New("more follows the array; give one array, or one object a line")
}

// lineAfter numbers the line of the first value at or after offset.
func lineAfter(text io.Reader, offset int64) int {
	line, buffered := 1, bufio.NewReader(text)
	for at := int64(0); at <= offset+maxRequestSize; at++ {
		b, err := buffered.ReadByte()
		if err != nil || at >= offset && !isBetweenValues(b) {
			break
		}
		if b == '\n' {
			line++
		}
	}
	return line
}

func isBetweenValues(b byte) bool { return bytes.IndexByte([]byte(" \t\r\n,"), b) >= 0 }
