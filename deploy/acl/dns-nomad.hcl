# The Nomad policy of `waypost dns`.

# To list Nomad's own services and read their checks. Not needed with
# -nomad-domain "".
namespace "*" {
  capabilities = ["read-job"]
}

# To set the node meta waypost.dns. Nomad has no narrower right for that, and
# this one can also drain any node. To do without it, put the meta in the
# client's configuration and pass -node-meta=false.
node {
  policy = "write"
}
