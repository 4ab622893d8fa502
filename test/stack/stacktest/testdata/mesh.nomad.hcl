job "mesh" {
  group "backend" {
    network {
      mode = "bridge"
    }
    service {
      name = "backend"
      port = "8080"
      check {
        type         = "http"
        path         = "/health"
        address_mode = "alloc"
        interval     = "1s"
        timeout      = "5s"
      }
      connect {
        sidecar_service {}
      }
    }
    task "app" {
      driver = "docker"
      config {
        image   = "waypost-app:local"
        command = "waypost-app"
        args    = ["serve", "-name", "the-backend"]
      }
    }
  }

  group "frontend" {
    network {
      mode = "bridge"
    }
    service {
      name = "frontend"
      port = "8080"
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "backend"
              local_bind_port  = 2001
            }
            upstreams {
              destination_name = "native-grpc"
              local_bind_port  = 2002
            }
            upstreams {
              destination_name = "native-tcp"
              local_bind_port  = 2003
            }
          }
        }
      }
    }
    task "app" {
      driver = "docker"
      config {
        image   = "waypost-app:local"
        command = "waypost-app"
        args    = ["idle"]
      }
    }
  }
}
