# The Consul policy of `waypost dns`. Consul hides what a token may not read,
# so narrower prefixes limit which names resolve.

service_prefix "" {
  policy = "read"
}

# An instance is hidden unless its node may be read too.
node_prefix "" {
  policy = "read"
}
