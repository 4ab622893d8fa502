# The backends for the registries' test environments (OT&E).

variable "registries" {
  type = list(string)
}

job "registry-test" {
  update {
    min_healthy_time = "2s"
  }

  dynamic "group" {
    for_each = var.registries
    labels   = [group.value]

    content {
      network {
        mode = "bridge"
      }

      # Every group of both jobs registers this service. Only the tags differ.
      service {
        name = "registry-backend"
        port = "8080"
        tags = ["registry-${group.value}", "env-ote"]

        connect {
          protocol   = "http"
          allow_from = ["registry-frontend"] # one intention, however many registries
          sidecar_service {}
        }

        check {
          type         = "http"
          path         = "/health"
          address_mode = "alloc"
          interval     = "2s"
          timeout      = "2s"
        }
      }

      task "backend" {
        driver = "docker"
        config {
          image   = "waypost-app:local" # answers every request with its name
          command = "waypost-app"
          args    = ["serve", "-name", "${group.value}-ote"]
        }
      }
    }
  }
}
