kind = "proxy-defaults"
mode = "transparent"
config {
  zero      = 0
  off       = false
  blank     = ""
  none      = []
  ratio     = 1.50
  big       = 9007199254740993
  one_tag   = ["a"]
  two_tags  = ["a", "b"]
  "a.b"     = "<&>"
  empty {}
  nested {
    Mixed_Case = "kept"
    deeper "label" { one = [1] }
  }
}
mesh_gateway {}
transparent_proxy { outbound_listener_port = 15001 }
expose {
  checks = true
  paths = [{ path = "/health", local_path_port = 8080, listener_port = "21500", protocol = "http" }]
}
