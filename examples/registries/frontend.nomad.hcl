# One frontend with an upstream for each registry and environment, all to the
# same service: the layout of hashicorp/nomad#9914. Run the jobs in any order.
#
#   waypost run -var-file=registries.vars.hcl production.nomad.hcl
#   waypost run -var-file=registries.vars.hcl test.nomad.hcl
#   waypost run -var-file=registries.vars.hcl frontend.nomad.hcl

variable "registries" {
  type = list(string)
}

locals {
  backends = [
    for pair in setproduct(var.registries, ["prod", "ote"]) : { registry = pair[0], env = pair[1] }
  ]
}

job "registry-frontend" {
  update {
    min_healthy_time = "2s"
  }

  group "frontend" {
    network {
      mode = "bridge"
    }

    service {
      name = "registry-frontend"
      port = "8080"

      connect {
        sidecar_service {
          proxy {
            dynamic "upstreams" {
              for_each = local.backends
              iterator = backend

              content {
                destination_name = "registry-backend"
                local_bind_port  = 2001 + backend.key

                # Only instances with both tags get this upstream's traffic.
                tags = ["registry-${backend.value.registry}", "env-${backend.value.env}"]

                # The task finds it in NOMAD_UPSTREAM_ADDR_denic_prod and so on.
                alias = "${backend.value.registry}_${backend.value.env}"
              }
            }
          }
        }
      }

      check {
        type         = "http"
        path         = "/health"
        address_mode = "alloc"
        interval     = "2s"
        timeout      = "2s"
      }
    }

    task "frontend" {
      driver = "docker"
      config {
        image   = "waypost-app:local"
        command = "waypost-app"
        args    = ["idle"]
      }
    }
  }
}
