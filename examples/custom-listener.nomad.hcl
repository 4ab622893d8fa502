# A public listener of your own, on each sidecar's dynamic port. Consul still
# adds mutual TLS and intentions to it. To change only a timeout, a timeouts
# block is enough: see timeouts.nomad.hcl.
#
#   waypost run examples/custom-listener.nomad.hcl

variable "image" {
  default = "waypost-app:local"
}

variable "stream_idle_timeout" {
  description = "In seconds, as Envoy's JSON has it."
  default     = "3600s"
}

job "feed" {
  # The listener lifts the limits on the way in. These are the callers'.
  config_entry "service-router" "feed" {
    Routes = [{ Destination = { RequestTimeout = "24h", IdleTimeout = "1h" } }]
  }

  # Nobody may call but those in allow_from.
  config_entry "service-intentions" "feed" {
    Sources = [{ Name = "*", Action = "deny" }]
  }

  group "feed" {
    count = 2

    network {
      mode = "bridge"
    }

    service {
      name = "feed"
      port = "8080"

      check {
        type         = "http"
        path         = "/health"
        address_mode = "alloc"
        interval     = "2s"
        timeout      = "2s"
      }

      connect {
        protocol   = "http"
        allow_from = ["reader"]

        sidecar_service {
          proxy {
            config {
              envoy_public_listener_json = jsonencode({
                "@type" = "type.googleapis.com/envoy.config.listener.v3.Listener"
                name    = "public_listener"
                address = {
                  socket_address = { address = "0.0.0.0", port_value = "$${SIDECAR_PORT}" }
                }
                filter_chains = [{
                  filters = [{
                    name = "envoy.filters.network.http_connection_manager"
                    typed_config = {
                      "@type"             = "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager"
                      stat_prefix         = "public_listener"
                      stream_idle_timeout = var.stream_idle_timeout
                      route_config = {
                        virtual_hosts = [{
                          name    = "all"
                          domains = ["*"]
                          routes = [{
                            match = { prefix = "/" }
                            route = { cluster = "local_app", timeout = "0s" } # else 15s, for the whole stream
                          }]
                        }]
                      }
                      http_filters = [{
                        name         = "envoy.filters.http.router"
                        typed_config = { "@type" = "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router" }
                      }]
                    }
                  }]
                }]
              })
            }
          }
        }
      }
    }

    task "app" {
      driver = "docker"

      config {
        image   = var.image
        command = "waypost-app"
        args    = ["serve", "-name", "feed-${NOMAD_ALLOC_INDEX}"]
      }
    }
  }

  group "reader" {
    network {
      mode = "bridge"
    }

    service {
      name = "reader"

      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "feed"
              local_bind_port  = 2001
            }
          }
        }
      }
    }

    task "app" {
      driver = "docker"

      config {
        image   = var.image
        command = "waypost-app"
        args    = ["idle"]
      }
    }
  }
}
