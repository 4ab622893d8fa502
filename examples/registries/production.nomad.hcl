# The production backends: one group for each registry.

variable "registries" {
  type = list(string)
}

job "registry-production" {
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
        tags = ["registry-${group.value}", "env-prod"]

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
          args    = ["serve", "-name", "${group.value}-prod"]
        }
      }
    }
  }
}
