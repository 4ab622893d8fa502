job "drivers" {
  group "tasks" {
    network {
      mode = "bridge"
    }
    task "exec" {
      driver = "exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "exec waypost-app serve -name exec -port 8081"]
      }
    }
    task "raw_exec" {
      driver = "raw_exec"
      config {
        command = "waypost-app"
        args    = ["serve", "-name", "raw_exec", "-port", "8082"]
      }
    }
  }
}
