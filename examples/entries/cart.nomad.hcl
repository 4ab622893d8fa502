# Config entries that ship with a job: a fifth of the requests try version 2 of
# a service, and /beta always does.
#
#   waypost run examples/entries/cart.nomad.hcl

variable "image" {
  default = "waypost-app:local"
}

job "cart" {
  # Names that routes and splits can lead to.
  dynamic "selector" {
    for_each = ["v1", "v2"]
    labels   = ["cart-${selector.value}"]

    content {
      service = "cart"
      tags    = [selector.value]
    }
  }

  # An entry in the job file...
  config_entry "service-router" "cart" {
    Routes = [{
      Match       = { HTTP = { PathPrefix = "/beta" } }
      Destination = { Service = "cart-v2" }
    }]
  }

  # ...and entries in the files that `consul config write` reads.
  config_entry_files = ["consul/*.hcl"]

  dynamic "group" {
    for_each = ["v1", "v2"]
    labels   = [group.value]

    content {
      network {
        mode = "bridge"
      }

      service {
        name = "cart"
        port = "8080"
        tags = [group.value]

        check {
          type         = "http"
          path         = "/health"
          address_mode = "alloc"
          interval     = "2s"
          timeout      = "2s"
        }

        connect {
          protocol   = "http"
          allow_from = ["storefront"]

          sidecar_service {}
        }
      }

      task "app" {
        driver = "docker"

        config {
          image   = var.image
          command = "waypost-app"
          args    = ["serve", "-name", group.value]
        }
      }
    }
  }
}
