package entry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/waypost-mesh/waypost/internal/base/rawjson"
)

// Value is the content of a field: compact JSON with sorted keys and no HTML
// escaping, so that equal values are equal strings.
type Value string

// Absent is the value of a field that is not set. In JSON it is null.
const Absent Value = ""

// ValueOf returns v as a Value. It panics if v has no JSON form.
func ValueOf(v any) Value {
	data, err := rawjson.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("entry: %T has no JSON form: %v", v, err))
	}
	return pack(Value(data).unpack()) // which sorts a struct's keys
}

// Decode stores the value in into, as json.Unmarshal does. Absent stores nothing.
func (v Value) Decode(into any) error {
	if v == Absent {
		return nil
	}
	return json.Unmarshal([]byte(v), into)
}

// MarshalJSON returns the value itself, not a string that holds it.
func (v Value) MarshalJSON() ([]byte, error) {
	if v == Absent {
		return []byte("null"), nil
	}
	return []byte(v), nil
}

// UnmarshalJSON accepts any JSON, however it is indented, ordered or escaped.
func (v *Value) UnmarshalJSON(data []byte) error {
	tree, err := decode(data)
	if err == nil {
		*v = pack(tree)
	}
	return err
}

// A tree is decoded JSON: nil, a bool, a string, a json.Number, a []any or an
// object. Entries are kept as trees so that what we do not know survives.
type object = map[string]any

// pack is [ValueOf] for a tree, which is canonical as soon as it is encoded.
func pack(tree any) Value {
	if tree == nil {
		return Absent
	}
	data, err := rawjson.Marshal(tree)
	if err != nil {
		panic("entry: document is not a JSON tree: " + err.Error())
	}
	return Value(data)
}

// unpack is the inverse of pack. Only a conversion in the caller's code can
// make a Value that is not JSON.
func (v Value) unpack() any {
	if v == Absent {
		return nil
	}
	if !gjson.Valid(string(v)) {
		panic(fmt.Sprintf("entry: Value(%q) is not JSON", string(v)))
	}
	return treeOf(gjson.Parse(string(v)))
}

// treeOf is [decode] for JSON that Waypost wrote. A plan unpacks thousands of short
// values, and a [json.Decoder] would allocate a kilobyte for each.
func treeOf(value gjson.Result) any {
	switch {
	case value.IsObject():
		obj := object{}
		for key, member := range value.ForEach {
			obj[key.Str] = treeOf(member)
		}
		return obj
	case value.IsArray():
		list := []any{}
		for _, item := range value.ForEach {
			list = append(list, treeOf(item))
		}
		return list
	case value.Type == gjson.Number:
		return json.Number(value.Raw)
	default:
		return value.Value()
	}
}

func decode(data []byte) (any, error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var tree any
	if err := dec.Decode(&tree); err != nil {
		return nil, err
	}
	if len(bytes.Trim(data[dec.InputOffset():], " \t\r\n")) > 0 {
		return nil, errors.New("more text follows the JSON value")
	}
	return tree, nil
}

// text returns a tree that is a string, and "" for any other.
func text(tree any) string {
	s, _ := tree.(string)
	return s
}

// objects returns the objects in a tree that is a list.
func objects(tree any) []object {
	list, _ := tree.([]any)
	found := make([]object, 0, len(list))
	for _, item := range list {
		if obj, ok := item.(object); ok {
			found = append(found, obj)
		}
	}
	return found
}

// number returns a tree that is a number, and 0 for any other.
func number(tree any) float64 {
	n, _ := tree.(json.Number)
	f, _ := n.Float64() // out of range gives an infinity, which compares well enough
	return f
}

func isZero(tree any) bool {
	switch v := tree.(type) {
	case bool:
		return !v
	case string:
		return v == ""
	case json.Number:
		return number(v) == 0
	case []any:
		return len(v) == 0
	case object:
		return len(v) == 0
	default:
		return true
	}
}
