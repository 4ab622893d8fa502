Kind = "service-intentions"
Name = "cart"
Sources = [
  { Name = "*", Action = "deny", Description = "" },
  { Name = "web", Action = "allow", Description = "the shop", Precedence = 1, Type = "consul" },
  { Name = "web", Peer = "east", Action = "deny" },
  {
    Name = "admin"
    Permissions = [
      { Action = "deny", HTTP = { PathPrefix = "/debug", Methods = ["put", "delete"] } },
      { Action = "allow", HTTP = { Header = [{ Name = "x-admin", Present = true, Invert = false }] } },
    ]
  },
]
