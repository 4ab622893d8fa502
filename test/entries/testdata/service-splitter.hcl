Kind = "service-splitter"
Name = "cart"
Splits = [
  { Weight = 33.333, ServiceSubset = "v1", RequestHeaders = { Set = { X_Track = "" } } },
  { Weight = "66.667", ServiceSubset = "v2", ResponseHeaders = {} },
  { Weight = 0, ServiceSubset = "any" },
]
