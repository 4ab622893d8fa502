Kind = "mesh"
TransparentProxy { MeshDestinationsOnly = false }
TLS {
  Incoming {
    TLSMinVersion = "TLSv1_2"
    CipherSuites  = ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"]
  }
  Outgoing {}
}
HTTP { SanitizeXForwardedClientCert = true }
Peering { PeerThroughMeshGateways = false }
