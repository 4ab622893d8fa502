package stock

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/waypost-mesh/waypost/internal/base/rawjson"
)

// JSON returns the bare job. If nothing was changed, these are the bytes that
// were decoded.
func (j *Job) JSON() json.RawMessage {
	before, err := decodeBare(j.original)
	if err != nil {
		return marshal(j) // built in code, with no original
	}
	return json.RawMessage(overlay(string(j.original), string(marshal(before)), string(marshal(j))))
}

// Wrapped returns the job as `nomad job run -output` prints it.
func (j *Job) Wrapped() []byte { return Wrap(j.JSON()) }

// Wrap is [Job.Wrapped] for the result of [Job.JSON], which is costly to repeat.
func Wrap(job json.RawMessage) []byte {
	var out bytes.Buffer
	must(json.Indent(&out, slices.Concat([]byte(`{"Job":`), job, []byte("}")), "", "    "))
	return append(out.Bytes(), '\n')
}

// overlay applies the difference between two typed views to the JSON that the
// first was decoded from. It cuts the JSON up with gjson, since package json would check
// and copy it again at each level.
func overlay(original, before, after string) string {
	if before == after {
		return original
	}
	switch o, b, a := gjson.Parse(original), gjson.Parse(before), gjson.Parse(after); {
	case o.IsObject() && b.IsObject() && a.IsObject():
		return overlayObject(members(o), members(b), members(a))
	case o.IsArray() && b.IsArray() && a.IsArray():
		return overlayList(o.Array(), b.Array(), a.Array())
	default:
		return after
	}
}

func overlayList(original, before, after []gjson.Result) string {
	parts := make([]string, len(after))
	for i, element := range after {
		parts[i] = element.Raw
		if i < len(before) {
			parts[i] = overlay(original[i].Raw, before[i].Raw, element.Raw)
		}
	}
	return "[" + strings.Join(parts, ",") + "]"
}

func overlayObject(original, before, after object) string {
	parts := make([]string, 0, len(original.keys))
	handled := make(map[string]bool, len(original.keys))
	for _, key := range original.keys {
		typed := before.resolve(key.name)
		handled[typed] = true
		was, known := before.values[typed]
		is, kept := after.values[typed]
		if !known {
			parts = append(parts, key.quoted+":"+original.values[key.name])
		} else if kept {
			parts = append(parts, key.quoted+":"+overlay(original.values[key.name], was, is))
		}
	}
	for _, key := range after.keys {
		if is := after.values[key.name]; !handled[key.name] && before.values[key.name] != is {
			parts = append(parts, key.quoted+":"+is)
		}
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// object is a JSON object that remembers the order of its keys.
type object struct {
	keys   []objectKey
	values map[string]string // as JSON
}

type objectKey struct{ name, quoted string }

func members(value gjson.Result) object {
	const usual = 16 // keys in an upstream, which is what a large job has most of
	o := object{make([]objectKey, 0, usual), make(map[string]string, usual)}
	for key, member := range value.ForEach {
		if _, repeated := o.values[key.Str]; !repeated {
			o.keys = append(o.keys, objectKey{key.Str, key.Raw})
		}
		o.values[key.Str] = member.Raw
	}
	return o
}

// resolve returns the key that a decoder would match: like Nomad's, it accepts
// a field's name in any case.
func (o object) resolve(key string) string {
	if _, exact := o.values[key]; !exact {
		if i := slices.IndexFunc(o.keys, func(k objectKey) bool { return strings.EqualFold(k.name, key) }); i >= 0 {
			return o.keys[i].name
		}
	}
	return key
}

func marshal(v any) json.RawMessage {
	raw, err := rawjson.Marshal(v)
	must(err)
	return raw
}

// must is for JSON that this package has already decoded or produced.
func must(err error) {
	if err != nil {
		panic(fmt.Sprintf("stock: %v", err))
	}
}
