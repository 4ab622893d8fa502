// Package charset recognises text that was not saved as UTF-8, so that a message
// can name the cause where a parser would see only garbage.
package charset

import "bytes"

// Wide returns "UTF-16" or "UTF-32" for a text in one of those, and otherwise "".
// It goes by a byte-order mark, or by the zero bytes that pad the first letters.
func Wide(text []byte) string {
	starts := func(mark string) bool { return bytes.HasPrefix(text, []byte(mark)) }
	var padding []byte // the first four bytes, with "x" for any but zero
	for _, b := range text[:min(4, len(text))] {
		padding = append(padding, "0x"[min(b, 1)])
	}
	switch padding := string(padding); {
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"), padding == "x000", padding == "000x":
		return "UTF-32"
	case starts("\xff\xfe"), starts("\xfe\xff"), padding == "x0x0", padding == "0x0x":
		return "UTF-16"
	default:
		return ""
	}
}
