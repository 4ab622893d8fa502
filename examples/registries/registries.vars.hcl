# One line for each registry. Add new ones at the end: the frontend's ports
# follow this order.
registries = [
  "denic",
  "sidn",
]
