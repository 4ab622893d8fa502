package stacktest

import (
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/test/app/native"
	"github.com/waypost-mesh/waypost/test/stack"
)

// Serve runs Connect-native instances, for any protocol on top of HTTP, until
// the test ends.
func (c Cluster) Serve(t testing.TB, service string, instances ...native.Instance) *native.Fleet {
	t.Helper()
	return ServeIn(t, c.Consul, native.Service{Name: service, Instances: instances})
}

// ServeIn is [Cluster.Serve] for any protocol and datacenter. It sets the
// service's address.
func ServeIn(t testing.TB, client *consul.Client, service native.Service) *native.Fleet {
	t.Helper()
	service.Address = stack.HostIP
	fleet, err := native.Start(client, service)
	Must(t, err)
	t.Cleanup(func() { Must(t, fleet.Close()) })
	return fleet
}
