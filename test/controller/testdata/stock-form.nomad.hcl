job "shop-web" {
  namespace = "shop"

  meta {
    waypost = jsonencode({
      selectors = {
        shop-api-blue = { service = "shop-api", tags = ["blue"] }
      }
      services = {
        shop-web = { protocol = "http", allow_from = ["edge"] }
      }
    })
  }

  group "web" {
    meta {
      waypost = "" # keeps the value above out of the tasks' environment
    }

    network {
      mode = "bridge"
    }

    service {
      name = "shop-web"
      port = "8080"
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "shop-api-blue"
              local_bind_port  = 2001
            }
          }
        }
      }
    }

    task "app" {
      driver = "raw_exec"
      config {
        command = "waypost-app"
        args    = ["serve", "-name", "web", "-port", "8080"]
      }
    }
  }
}
