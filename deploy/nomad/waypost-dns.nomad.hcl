# The node resolver as a system job, for nodes that have the waypost binary and
# the raw_exec driver. Unlike the systemd unit, it drops queries while it restarts.

variable "binary" {
  description = "The path of waypost on the nodes."
  default     = "/usr/local/bin/waypost"
}

variable "flags" {
  description = "Flags for `waypost dns`."
  type        = list(string)
  default     = []
}

job "waypost-dns" {
  type      = "system"
  node_pool = "all"
  priority  = 90

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  update {
    max_parallel = 1
    stagger      = "10s"
  }

  group "dns" {
    restart {
      attempts = 10
      interval = "1m"
      delay    = "1s"
      mode     = "delay"
    }

    task "dns" {
      # It changes the host's own network, so it runs outside any sandbox.
      driver = "raw_exec"

      config {
        command = var.binary
        args    = concat(["dns"], var.flags)
      }

      # Nomad is reached through the Task API, as this job. With ACLs, attach
      # deploy/acl/dns-nomad.hcl to the job.
      identity {
        env = true
      }
      env {
        NOMAD_ADDR = "unix://${NOMAD_SECRETS_DIR}/api.sock"
      }

      # Each item of the job's variable becomes an environment variable:
      #   nomad var put nomad/jobs/waypost-dns CONSUL_HTTP_TOKEN=...
      template {
        destination = "secrets/env"
        env         = true
        data        = <<-EOT
          {{ if nomadVarExists "nomad/jobs/waypost-dns" }}{{ with nomadVar "nomad/jobs/waypost-dns" }}
          {{ range .Tuples }}{{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}{{ end }}
        EOT
      }

      resources {
        cpu    = 100
        memory = 128
      }
    }
  }
}
