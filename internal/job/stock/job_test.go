package stock

import (
	"strings"
	"testing"
)

const sample = `{"Future":{"big":12345678901234567890,"html":"<a>"},"id":"web","TaskGroups":[{"Name":"g","Meta":null,"Later":[1, 2],"Tasks":[{"Name":"t","Env":{"A":"1"}}]}]}`

func decodeSample(t *testing.T) *Job {
	t.Helper()
	job, err := Decode([]byte(`{"Job":` + sample + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func TestUntouchedJobKeepsItsBytes(t *testing.T) {
	if got := string(decodeSample(t).JSON()); got != sample {
		t.Errorf("got %s", got)
	}
}

func TestChangesAreLaidOverUnknownFields(t *testing.T) {
	job := decodeSample(t)
	g := job.TaskGroups[0]
	job.ID, g.Meta, g.Tasks[0].Env = "api", map[string]string{"m": ""}, map[string]string{"B": "<2>"}
	g.Constraints = append(g.Constraints, Constraint{LTarget: "x", Operand: "is_set"})

	const want = `{"Future":{"big":12345678901234567890,"html":"<a>"},"id":"api","TaskGroups":[{"Name":"g","Meta":{"m":""},"Later":[1, 2],` +
		`"Tasks":[{"Name":"t","Env":{"B":"<2>"}}],"Constraints":[{"LTarget":"x","RTarget":"","Operand":"is_set"}]}]}`
	if got := string(job.JSON()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestDecodeRefusesWhatIsNoJob(t *testing.T) {
	for text, want := range map[string]string{
		`{"Kind":"service-defaults"}`:                   "not a job",
		`{"ID":"a","TaskGroups":[{"Services":[null]}]}`: "null",
		`[]`: "reading the job's JSON",
	} {
		if _, err := Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestServiceName(t *testing.T) {
	job := &Job{ID: "shop", Meta: map[string]string{"env-name": "${NOMAD_NAMESPACE}"}}
	for written, want := range map[string]string{
		"":                       "shop-cart",
		"${JOB}-${TASKGROUP}-db": "shop-cart-db",
		"${NOMAD_GROUP_NAME}-${NOMAD_META_env_name}": "cart-prod",
		"cart-${NOMAD_ALLOC_INDEX}":                  "cart-${NOMAD_ALLOC_INDEX}",
	} {
		got, unknown := job.ServiceName(&Group{Name: "cart"}, &Service{Name: written}, "prod")
		if got != want || len(unknown) != strings.Count(want, "$") {
			t.Errorf("%q: got %q with unknown %q, want %q", written, got, unknown, want)
		}
	}
}

func TestCleanNameKeepsOnlyASCIILettersDigitsAndDots(t *testing.T) {
	for name, want := range map[string]string{"api-v1.2_b": "api_v1.2_b", "é٣ x": "___x", "a\xffb": "a_b"} {
		if got := CleanName(name); got != want {
			t.Errorf("CleanName(%q) = %q, want %q", name, got, want)
		}
	}
}
