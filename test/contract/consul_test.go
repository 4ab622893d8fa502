package contract

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waypost-mesh/waypost/internal/client/consul"
	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

func parse(t *testing.T, text string) *entry.Entry {
	t.Helper()
	e := new(entry.Entry)
	stacktest.Must(t, e.UnmarshalJSON([]byte(text)))
	return e
}

func never(*entry.Entry) bool { return false }

// put writes an entry over the one that Consul has. A text that starts with "-" deletes it.
func put(t *testing.T, c *consul.Client, text string) error {
	t.Helper()
	text, deletes := strings.CutPrefix(text, "-")
	next := parse(t, text)
	id := next.ID
	if deletes {
		next = nil
	}
	_, err := c.Swap(t.Context(), id, ok(c.Entry(t.Context(), id))(t), next, never)
	return err
}

func TestEntriesAreCheckedAndSet(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *nomad.Client, c *consul.Client) {
		first := parse(t, `{"Kind": "service-defaults", "Name": "cas", "Protocol": "http"}`)
		second := parse(t, `{"Kind": "service-defaults", "Name": "cas", "Protocol": "grpc"}`)
		swap := func(old, next *entry.Entry) bool { return ok(c.Swap(t.Context(), first.ID, old, next, never))(t) }
		read := func(name string) *entry.Entry {
			return ok(c.Entry(t.Context(), entry.ID{Kind: first.Kind, Name: name}))(t)
		}

		want(t, "a missing entry", read("cas"), nil)
		want(t, "creating it", swap(nil, first), true)
		stored := read("cas")
		want(t, "its index in another case", read("CAS").Index, stored.Index)
		want(t, "creating it again, otherwise", swap(nil, second), false)
		want(t, "creating it again, the same", swap(nil, first), true)
		want(t, "its index after that", read("cas").Index, stored.Index)
		want(t, "changing it", swap(stored, second), true)
		want(t, "changing it by an old index", swap(stored, first), false)
		want(t, "deleting it by an old index", swap(stored, nil), false)

		listing := ok(c.Entries(t.Context(), first.Kind))(t)
		i := slices.IndexFunc(listing.Entries, func(e entry.Entry) bool { return e.ID == first.ID })
		want(t, "a partial listing", listing.Partial, false)
		want(t, "its listed protocol", listing.Entries[i].Fields()["Protocol"], `"grpc"`)
		want(t, "deleting it", swap(&listing.Entries[i], nil), true)
		want(t, "deleting it again", swap(&listing.Entries[i], nil), true)
		want(t, "a deleted entry", read("cas"), nil)
	})
}

func TestEntriesHaveToFitTogether(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *nomad.Client, c *consul.Client) {
		const (
			redirect = `{"Kind": "service-resolver", "Name": "fit-v1", "Redirect": {"Service": "fit", "ServiceSubset": "v1"}}`
			subset   = `{"Kind": "service-resolver", "Name": "fit", "Subsets": {"v1": {"Filter": "v1 in Service.Tags"}}}`
			http     = `{"Kind": "service-defaults", "Name": "fit", "Protocol": "http"}`
			mirror   = `{"Kind": "service-defaults", "Name": "fit-v1", "Protocol": "http"}`
			router   = `{"Kind": "service-router", "Name": "fit", "Routes": [{"Destination": {"NumRetries": 1}}]}`
		)
		for i, step := range []struct{ write, refusal string }{
			{redirect, `does not have a subset named "v1"`},
			{subset, ""},
			{redirect, ""},
			{"-" + subset, `does not have a subset named "v1"`},
			{router, "does not permit advanced routing"},
			{http, "inconsistent protocols"},
			{mirror, "inconsistent protocols"},
			{"-" + redirect, ""},
			{http, ""},
			{mirror, ""},
			{redirect, ""},
			{router, ""},
			{"-" + mirror, "inconsistent protocols"},
		} {
			err := put(t, c, step.write)
			if reason, _ := consul.Refusal(err); (err == nil) != (step.refusal == "") || !strings.Contains(reason, step.refusal) {
				t.Fatalf("step %d: got %v, want %q", i, err, step.refusal)
			}
		}
	})
}

func TestWatchOfAKindEndsWithAWrite(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *nomad.Client, c *consul.Client) {
		_, index, err := c.EntryIndexes(t.Context(), entry.ServiceIntentions, 0)
		stacktest.Must(t, err)
		seen := make(chan error)
		go func() {
			var listed map[string]uint64
			var err error
			for listed["watched"] == 0 && err == nil { // other tests' writes end it too
				listed, index, err = c.EntryIndexes(t.Context(), entry.ServiceIntentions, index)
			}
			seen <- err
		}()
		stacktest.Must(t, put(t, c, `{"Kind": "service-intentions", "Name": "watched", "Sources": [{"Name": "web", "Action": "allow"}]}`))
		stacktest.Must(t, <-seen)
	})
}

func TestEntriesOfAllKindsHaveOneIndex(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *nomad.Client, c *consul.Client) {
		stacktest.Must(t, put(t, c, `{"Kind": "service-defaults", "Name": "indexed", "Protocol": "http"}`))
		written := ok(c.Entry(t.Context(), entry.ID{Kind: entry.ServiceDefaults, Name: "indexed"}))(t)
		index := ok(c.EntriesIndex(t.Context()))(t)
		want(t, "another kind's index has reached the write", index >= written.Index, true)
		want(t, "it is deleted", ok(c.Swap(t.Context(), written.ID, written, nil, func(e *entry.Entry) bool { return e == nil }))(t), true)
		want(t, "a deletion raises the index too", ok(c.EntriesIndex(t.Context()))(t) > index, true)
	})
}

func TestLockIsExclusiveAndFencesWrites(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *nomad.Client, c *consul.Client) {
		first := ok(c.Lock(t.Context(), "fence/lock", "the first", func(string) { t.Error("the first had to wait") }))(t)
		second := ok(c.Lock(t.Context(), "fence/lock", "the second", func(holder string) {
			want(t, "the holder is named", strings.HasPrefix(holder, "the first"), true)
			first.Release()
		}))(t)
		stacktest.Must(t, second.Transact([]consul.KeyWrite{{Key: "fence/data/a", Value: []byte("1")}}))
		stacktest.Must(t, second.Transact([]consul.KeyWrite{{Key: "fence/lock"}})) // as an operator may

		want(t, "the holder of a deleted lock", ok(c.Holder(t.Context(), "fence/lock"))(t), "")
		want(t, "a write without the lock fails", second.Transact([]consul.KeyWrite{{Key: "fence/data/a"}}) != nil, true)
		want(t, "the lock is lost", errors.Is(context.Cause(second.Context()), consul.ErrLockLost), true)
		keys, _, err := c.Keys(t.Context(), "fence/data/")
		stacktest.Must(t, err)
		want(t, "the key", string(keys["fence/data/a"]), "1")
		second.Release()
	})
}

// The first release knows only the whole lock.
func TestSharedLocksExcludeTheirPartsAndTheWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *nomad.Client, c *consul.Client) {
		const key = "shared/lock"
		atOnce := func(holder string) { t.Errorf("had to wait for %s", holder) }
		var waited int
		after := func(held ...*consul.Lock) func(string) {
			return func(string) {
				waited++
				for _, lock := range held {
					stacktest.Must(t, lock.Transact(nil)) // it still has it
					lock.Release()
				}
				held = nil
			}
		}
		ab := ok(c.SharedLock(t.Context(), key, []string{"a", "b"}, "ab", atOnce))(t)
		cd := ok(c.SharedLock(t.Context(), key, []string{"c", "d"}, "cd", atOnce))(t)
		b := ok(c.SharedLock(t.Context(), key, []string{"b"}, "b", after(ab)))(t)
		whole := ok(c.Lock(t.Context(), key, "whole", after(cd, b)))(t)
		e := ok(c.SharedLock(t.Context(), key, []string{"e"}, "e", after(whole)))(t)
		want(t, "each of the last three waited", waited >= 3, true)

		stacktest.Must(t, e.Transact([]consul.KeyWrite{{Key: key + "/e"}})) // as an operator may
		want(t, "a write without its part fails", e.Transact([]consul.KeyWrite{{Key: "shared/data"}}) != nil, true)
		want(t, "the lock is lost", errors.Is(context.Cause(e.Context()), consul.ErrLockLost), true)
		e.Release()
		want(t, "keys that are left", len(ok(c.KeyNames(t.Context(), "shared/"))(t)), 0)
	})
}

func TestIndexOfKeysFollowsOnlyTheirPrefix(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *nomad.Client, c *consul.Client) {
		lock := ok(c.Lock(t.Context(), "index/lock", "a test", func(string) {}))(t)
		defer lock.Release()
		indexAfter := func(key string, value []byte) uint64 {
			stacktest.Must(t, lock.Transact([]consul.KeyWrite{{Key: key, Value: value}}))
			_, index, err := c.Keys(t.Context(), "index/data/")
			stacktest.Must(t, err)
			want(t, "the index without the values", ok(c.KeysIndex(t.Context(), "index/data/", 0))(t), index)
			return index
		}
		written := indexAfter("index/data/deep/a", []byte("1"))
		want(t, "the index after a write elsewhere", indexAfter("index/other", []byte("1")), written)

		brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := c.KeysIndex(brief, "index/data/", written)
		want(t, "a watch blocks", errors.Is(err, context.DeadlineExceeded), true)
		want(t, "the index rises with a delete", indexAfter("index/data/deep/a", nil) > written, true)
	})
}

func TestWithoutACLsAllIsAllowed(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *nomad.Client, c *consul.Client) {
		stacktest.Must(t, c.Require(t.Context(), []consul.Right{{Resource: "mesh", Access: "write"}}))
		want(t, "the default", ok(c.DefaultAllow(t.Context(), false))(t), true)
		want(t, "the verdict", ok(c.Intention(t.Context(), "nobody", "nothing"))(t).Allows, true)
		want(t, "the primary datacenter", ok(c.Agent(t.Context()))(t).PrimaryDatacenter, "dc1")
		want(t, "the secondaries", len(ok(c.Secondaries(t.Context()))(t)), 0)
		want(t, "the callers of a name", len(ok(c.Services(t.Context(), "looking", `ServiceProxy.Upstreams.DestinationName == "nothing"`))(t)), 0)
		want(t, "the instances of a name", len(ok(c.Registrations(t.Context(), consul.Query{Service: "nothing", Mesh: true}))(t)), 0)
	})
}
