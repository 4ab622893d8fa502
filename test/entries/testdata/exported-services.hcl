Kind     = "exported-services"
Name     = "default"
Services = [{ Name = "ledger", Consumers = [{ Peer = "east" }, { peer_name = "west" }] }]
