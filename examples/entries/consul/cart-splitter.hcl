Kind = "service-splitter"
Name = "cart"

Splits = [
  { Weight = 80, Service = "cart-v1" },
  { Weight = 20, Service = "cart-v2" },
]
