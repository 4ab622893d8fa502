kind                     = "service-defaults"
name                     = "cart"
PROTOCOL                 = "HTTP"
external_sni             = ""
max_inbound_connections  = 0
local_request_timeout_ms = "0x10"
Meta = { "team.name" = "été 日本", Blank = "", count = 3, ratio = 1.50, flag = true }
transparent_proxy { dialed_directly = "false" }
upstream_config {
  defaults {
    protocol           = "GRPC"
    connect_timeout_ms = -5
    limits {
      max_connections      = 0
      max_pending_requests = 10
    }
    passive_health_check {
      interval                  = "60s"
      max_failures              = 0
      enforcing_consecutive_5xx = 0
    }
  }
  overrides {
    name     = "db"
    protocol = "TCP"
    limits {}
    passive_health_check { interval = 1500000000 }
  }
  overrides {
    name = "cache"
    mesh_gateway { mode = "remote" }
  }
}
