# A caller that selects a backend as the frontend does, and has no intention.
job "stranger" {
  update {
    min_healthy_time = "2s"
  }

  group "stranger" {
    network {
      mode = "bridge"
    }

    service {
      name = "stranger"
      port = "8080"

      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "registry-backend"
              local_bind_port  = 2001
              tags             = ["registry-denic", "env-prod"]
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

    task "stranger" {
      driver = "docker"
      config {
        image   = "waypost-app:local"
        command = "waypost-app"
        args    = ["idle"]
      }
    }
  }
}
