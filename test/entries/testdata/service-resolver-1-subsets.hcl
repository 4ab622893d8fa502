Kind           = "service-resolver"
Name           = "cart"
DefaultSubset  = "v1"
ConnectTimeout = "60s"
RequestTimeout = "0s"
Subsets "v1" {
  Filter      = "\"v1\" in Service.Tags and Service.Meta.x != \"<&>\""
  OnlyPassing = false
}
Subsets "v2" { only_passing = 1 }
Subsets "any" {}
Failover = {
  "*" = { Datacenters = ["dc3", "dc2"] }
  v1  = { Targets = [{ ServiceSubset = "v2" }, { ServiceSubset = "any" }] }
}
LoadBalancer {
  Policy = "ring_hash"
  RingHashConfig { MinimumRingSize = 0 }
  HashPolicies = [
    { Field = "cookie", FieldValue = "id", CookieConfig = { TTL = "90m" } },
    { Field = "cookie", FieldValue = "other", CookieConfig = { Session = false } },
    { SourceIP = true, Terminal = false },
  ]
}
