package parse

import (
	"bytes"
	"slices"

	"github.com/apparentlymart/go-textseg/v15/textseg"
	"github.com/hashicorp/hcl/v2"

	"github.com/waypost-mesh/waypost/internal/diag"
)

// file is a text with the means to name places in it. As in HCL, a column
// counts characters as a reader sees them, not bytes or code points.
type file struct {
	name  string
	text  []byte
	lines []int // the offset of each line, once one has been asked for

	// The latest result of pos, from which the columns of a long line are counted on.
	lastOffset int
	lastPos    diag.Pos
}

func newFile(name string, text []byte) *file {
	return &file{name: displayName(name), text: text}
}

// whole is the position of a finding that has no line.
func (f *file) whole() diag.Pos { return diag.Pos{File: f.name} }

func (f *file) lineStarts() []int {
	if f.lines == nil {
		f.lines = []int{0}
		for i, b := range f.text {
			if b == '\n' {
				f.lines = append(f.lines, i+1)
			}
		}
	}
	return f.lines
}

func (f *file) pos(offset int) diag.Pos {
	offset = max(0, min(offset, len(f.text)))
	line, _ := slices.BinarySearch(f.lineStarts(), offset+1)
	from, column := f.lines[line-1], 1
	if f.lastPos.Line == line && f.lastOffset <= offset {
		from, column = f.lastOffset, f.lastPos.Column
	}
	for ; from < offset; column++ {
		width, _, _ := textseg.ScanGraphemeClusters(f.text[from:offset], true)
		from += width
	}
	f.lastOffset, f.lastPos = offset, diag.Pos{File: f.name, Line: line, Column: column}
	return f.lastPos
}

// offset is the inverse of pos.
func (f *file) offset(line, column int) int {
	if line < 1 || line > len(f.lineStarts()) {
		return len(f.text)
	}
	offset := f.lines[line-1]
	for ; column > 1 && offset < len(f.text); column-- {
		width, _, _ := textseg.ScanGraphemeClusters(f.text[offset:], true)
		offset += width
	}
	return offset
}

func (f *file) startOf(r hcl.Range) diag.Pos { return f.pos(r.Start.Byte) }

// isJSON applies Nomad's test for HCL's JSON syntax.
func (f *file) isJSON() bool { return bytes.HasPrefix(bytes.TrimSpace(f.text), []byte("{")) }

// check refuses a file that no parser should be given.
func (f *file) check() diag.List {
	if len(f.text) > maxSize {
		return diag.List{tooLarge(f.name)}
	}
	return f.checkNesting()
}

func tooLarge(name string) diag.Diagnostic {
	return codeLimit.Errorf("%s is larger than the limit of %d MiB. Split it, or generate repeated blocks with dynamic.", name, maxSize>>20).At(diag.Pos{File: name})
}

// report turns HCL's findings into ours.
func (f *file) report(code diag.Code, ds hcl.Diagnostics) diag.List {
	var found diag.List
	for _, d := range ds {
		pos := f.whole()
		if d.Subject != nil {
			pos = f.startOf(*d.Subject)
		}
		found.Add(code.Errorf("%s: %s", d.Summary, d.Detail).At(pos))
	}
	return found
}
