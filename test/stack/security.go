package stack

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

// Certs are the paths of PEM files. One certificate serves every agent and client.
type Certs struct{ CA, Cert, Key string }

func (c *Cluster) makeCredentials() error {
	if c.Options.ACL {
		c.ConsulToken, c.NomadToken = newUUID(), newUUID()
	}
	if !c.Options.TLS {
		return nil
	}
	c.Certs = Certs{CA: clusterDir + "/tls/ca.pem", Cert: clusterDir + "/tls/cert.pem", Key: clusterDir + "/tls/key.pem"}
	return c.Certs.generate()
}

func newUUID() string {
	b := make([]byte, 16)
	_, _ = rand.Read(b) // never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (certs Certs) generate() error {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, keyErr); err != nil {
		return err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Sealed host CA"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: Hostname}, NotBefore: from, NotAfter: until,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:    []string{"localhost", "server.global.nomad", "client.global.nomad", "server.dc1.consul"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(HostIP)},
	}
	for n := range int32(maxConsulPeers) {
		leaf.IPAddresses = append(leaf.IPAddresses, net.ParseIP(consulPeerIP(n+1)))
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	leafDER, leafErr := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	if err := errors.Join(caErr, leafErr, keyErr); err != nil {
		return err
	}
	write := func(path, kind string, der []byte) error {
		return replaceFile(path, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return errors.Join(
		write(certs.CA, "CERTIFICATE", caDER),
		write(certs.Cert, "CERTIFICATE", leafDER),
		write(certs.Key, "EC PRIVATE KEY", keyDER),
	)
}

// NewConsulToken returns the secret of a new token with just the given rules.
func (c *Cluster) NewConsulToken(rules string) (string, error) {
	policy, _, err := c.Consul.ACL().PolicyCreate(&consul.ACLPolicy{Name: "test-" + newUUID(), Rules: rules}, nil)
	if err != nil {
		return "", fmt.Errorf("create Consul policy: %w", err)
	}
	token, _, err := c.Consul.ACL().TokenCreate(&consul.ACLToken{Policies: []*consul.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
	if err != nil {
		return "", fmt.Errorf("create Consul token: %w", err)
	}
	return token.SecretID, nil
}

// NewNomadToken returns the secret of a new token with just the given rules.
func (c *Cluster) NewNomadToken(rules string) (string, error) {
	policy := &nomad.ACLPolicy{Name: "test-" + newUUID(), Rules: rules}
	if _, err := c.Nomad.ACLPolicies().Upsert(policy, nil); err != nil {
		return "", fmt.Errorf("create Nomad policy: %w", err)
	}
	token, _, err := c.Nomad.ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{policy.Name}}, nil)
	if err != nil {
		return "", fmt.Errorf("create Nomad token: %w", err)
	}
	return token.SecretID, nil
}

// WorkloadAuthMethod is the Consul auth method that Nomad's workloads log in
// to when ACLs are on. It binds each service to its own identity; add binding
// rules to it to give a task rights.
const WorkloadAuthMethod = "nomad-workloads"

func (c *Cluster) trustWorkloads() error {
	keys, err := c.nomadSigningKeys()
	if err != nil {
		return fmt.Errorf("read Nomad's signing keys: %w", err)
	}
	config := map[string]any{
		"JWTValidationPubKeys": keys,
		"BoundAudiences":       []string{"consul.io"},
		"JWTSupportedAlgs":     []string{"RS256"},
		"ClaimMappings": map[string]string{
			"nomad_namespace": "nomad_namespace",
			"nomad_job_id":    "nomad_job_id",
			"nomad_task":      "nomad_task",
			"nomad_service":   "nomad_service",
		},
	}
	method := &consul.ACLAuthMethod{Name: WorkloadAuthMethod, Type: "jwt", Config: config}
	if _, _, err := c.Consul.ACL().AuthMethodCreate(method, nil); err != nil {
		return fmt.Errorf("create Consul auth method: %w", err)
	}
	rule := &consul.ACLBindingRule{
		AuthMethod: WorkloadAuthMethod,
		Selector:   `"nomad_service" in value`,
		BindType:   consul.BindingRuleBindTypeService,
		BindName:   "${value.nomad_service}",
	}
	if _, _, err := c.Consul.ACL().BindingRuleCreate(rule, nil); err != nil {
		return fmt.Errorf("create Consul binding rule: %w", err)
	}
	return nil
}

// nomadSigningKeys returns them as PEM. Consul cannot fetch them itself under
// mutual TLS, because it presents no client certificate.
func (c *Cluster) nomadSigningKeys() ([]string, error) {
	server, err := c.nomadServerClient()
	if err != nil {
		return nil, err
	}
	defer server.Close()
	var jwks struct{ Keys []struct{ N, E string } }
	if _, err := server.Raw().Query("/.well-known/jwks.json", &jwks, nil); err != nil {
		return nil, err
	}
	var keys []string
	for _, key := range jwks.Keys {
		n, nErr := base64.RawURLEncoding.DecodeString(key.N)
		e, eErr := base64.RawURLEncoding.DecodeString(key.E)
		der, err := x509.MarshalPKIXPublicKey(&rsa.PublicKey{N: new(big.Int).SetBytes(n), E: int(new(big.Int).SetBytes(e).Int64())})
		if err := errors.Join(nErr, eErr, err); err != nil {
			return nil, err
		}
		keys = append(keys, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
	}
	return keys, nil
}
