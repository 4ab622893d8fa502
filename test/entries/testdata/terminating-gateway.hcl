kind = "terminating-gateway"
name = "exit"
services = [
  { name = "billing", ca_file = "/etc/ca.pem", cert_file = "/etc/cert.pem", key_file = "/etc/key.pem", sni = "billing.example.com" },
  { name = "*", sni = "" },
]
