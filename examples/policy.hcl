# A policy for `waypost controller -policy`: what the jobs of each Nomad
# namespace may declare. Labels and names are globs, matching blocks add up,
# and a namespace that no block matches may declare nothing.

namespace "shop" {
  # Entries, protocol, allow_from, timeouts and selector names.
  services = ["shop-*"]

  # It may select instances of these too, but declare nothing else about them.
  select = ["postgres"]
}

namespace "data" {
  services = ["postgres", "postgres-*"]
}

namespace "platform" {
  services = ["edge-*"]
  select   = ["*"]

  # Entries that concern more than one service.
  kinds = ["proxy-defaults", "ingress-gateway"]

  # Envoy extensions and escape hatches in entries.
  code = true
}
