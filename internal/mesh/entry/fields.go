package entry

// Fields holds values by path. A field is the unit of ownership.
//
// Structs and maps split by key down to their leaves, and a list is one field.
// So is a resolver's Redirect, each of its Subsets and Failover, and anything
// that our client does not know, since a block there may be a struct or a list.
// Intention sources split by identity: Sources.web holds the rule, which is an
// Action or Permissions, and the source's other keys are fields below it.
type Fields map[Path]Value

// Fields returns the entry's content, normalised so that what Consul fills in,
// drops, reformats or reorders makes no difference. Each value can be written
// back with the same meaning.
func (e Entry) Fields() Fields {
	fields := Fields{}
	e.walk(normaliser{}.object(schemaOf(e.Kind), e.body), func(path Path, tree any) {
		fields[path] = pack(tree)
	})
	return fields
}

// Claims returns what a declared entry asks for. That is its Fields, plus Absent for each
// field that it sets to a zero that Consul does not store, such as Enabled = false. So a job
// that sets false conflicts with one that sets true.
func (e Entry) Claims() Fields {
	claims := e.Fields()
	e.walk(e.body, func(path Path, tree any) {
		_, nested := tree.(object)
		if _, claimed := claims[path]; !claimed && !nested {
			claims[path] = Absent
		}
	})
	return claims
}

// Same reports whether some version of Consul would store the two values of a field as the
// same value. For a field with no schema, it assumes that Consul does what it does to other
// fields: drop zeros, and respell keys and durations.
func Same(kind Kind, path Path, a, b Value) bool {
	return normaliser{lenient: true, anyVersion: true}.same(kind, path, a, b)
}

// SameInLatest is [Same] for the latest Consul, which tells a weight of 0 in an
// http-route from a weight of 1.
func SameInLatest(kind Kind, path Path, a, b Value) bool {
	return normaliser{lenient: true}.same(kind, path, a, b)
}

func (n normaliser) same(kind Kind, path Path, a, b Value) bool {
	if a == b {
		return true
	}
	s := shapeAt(kind, path)
	x, y := n.value(s, a.unpack()), n.value(s, b.unpack())
	return (x == nil) == (y == nil) && pack(x) == pack(y)
}

func shapeAt(kind Kind, path Path) *shape {
	s := schemaOf(kind)
	for _, key := range path.Keys() {
		if s.form == formList { // a source, by identity
			s = s.elem
		} else {
			s = s.member(key)
		}
	}
	return s
}

// walk calls visit for each field of body, which is e's own or derived from it.
func (e Entry) walk(body object, visit func(Path, any)) {
	schema := schemaOf(e.Kind)
	for key, member := range body {
		switch name := schema.spelling(key); {
		case name == "Namespace" || name == "Partition":
			// These say where the entry is, as Kind and Name do.
		case e.Kind == ServiceIntentions && name == sourcesKey:
			walkSources(schema.member(name).elem, member, visit)
		default:
			walk(schema.member(name), PathOf(name), member, visit)
		}
	}
}

func walk(s *shape, path Path, tree any, visit func(Path, any)) {
	obj, ok := tree.(object)
	switch {
	case tree == nil:
	case !ok || s.whole || s.form == formUnknown || s.form == formFree && len(obj) == 0:
		visit(path, tree)
	default:
		for key, member := range obj {
			name := s.spelling(key)
			walk(s.member(name), path.child(name), member, visit)
		}
	}
}
