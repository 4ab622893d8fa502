# Timeouts in three places: a service's default, one slow path, and one caller.
#
#   waypost run examples/timeouts.nomad.hcl

variable "image" {
  default = "waypost-app:local"
}

job "reports" {
  # /slow may take an hour. Every other path gets the service's timeouts.
  config_entry "service-router" "reports" {
    Routes = [{
      Match       = { HTTP = { PathPrefix = "/slow" } }
      Destination = { RequestTimeout = "1h" }
    }]
  }

  group "reports" {
    network {
      mode = "bridge"
    }

    service {
      name = "reports"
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
        allow_from = ["dashboard"]

        # For every caller, unless a route or the caller says otherwise.
        timeouts {
          request = "5s"
        }

        sidecar_service {}
      }
    }

    task "app" {
      driver = "docker"

      config {
        image   = var.image
        command = "waypost-app"
        args    = ["serve", "-name", "reports"]
      }
    }
  }

  group "dashboard" {
    network {
      mode = "bridge"
    }

    service {
      name = "dashboard"

      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "reports"
              local_bind_port  = 2001

              # For this caller only.
              timeouts {
                connect = "2s"
              }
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
