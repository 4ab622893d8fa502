package consul

import (
	"encoding/json"
	"testing"

	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

func TestListingFollowsTheTextAndNotTheIndex(t *testing.T) {
	var l listings
	for _, protocol := range []string{"http", "http", "grpc", "http"} {
		text := `{"Kind": "service-defaults", "Name": "api", "Protocol": "` + protocol + `", "ModifyIndex": 7}`
		listing, err := l.decode(entry.ServiceDefaults, []json.RawMessage{json.RawMessage(text)}, false, 7)
		if err != nil {
			t.Fatal(err)
		}
		entries := listing.Entries
		if got := entries[0].Fields()[entry.PathOf("Protocol")]; got != entry.ValueOf(protocol) || entries[0].Index != 7 {
			t.Errorf("got protocol %s at index %d, want %q at 7", got, entries[0].Index, protocol)
		}
	}
}

func TestDamagedEntryFailsTheListing(t *testing.T) {
	var l listings
	texts := []json.RawMessage{json.RawMessage(`{"Kind": "service-defaults", "Name": "api"}`), json.RawMessage(`{"Name": "db"}`)}
	if entries, err := l.decode(entry.ServiceDefaults, texts, false, 7); err == nil {
		t.Errorf("got %v, want an error", entries)
	}
}
