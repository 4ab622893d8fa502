Kind = "ingress-gateway"
Name = "edge"
TLS { Enabled = false }
Defaults { MaxConnections = 0, MaxPendingRequests = 5 }
Listeners = [
  { Port = 5432, Services = [{ Name = "ledger" }] },
  {
    Port     = 8080
    Protocol = "HTTP"
    TLS      = { Enabled = false }
    Services = [{ Name = "cart", Hosts = ["Cart.example.com"], MaxConnections = 0, RequestHeaders = { Add = { a = "b" } } }]
  },
]
