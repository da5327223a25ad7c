package scenario

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUpgradeMistakesHaveALineAndAFix(t *testing.T) {
	for name, c := range map[string]struct{ text, line, want string }{
		"tokens on the virtual clock":  {"clock: virtual\ntokens: {count: 1, arrival: {rate: 1/s}}", "s.yaml:4", "clock: real"},
		"a peer at the same version":   {"cluster:\n  peer: {emulatedVersion: 1.36}", "s.yaml:4", "another version"},
		"a peer with shortcuts":        {"cluster:\n  peer: {emulatedVersion: 1.35}\n  shortcuts: true", "s.yaml:5", "only writer"},
		"a proxy whose gate is off":    {"cluster:\n  peer: {emulatedVersion: 1.35}\n  featureGates: {UnknownVersionInteroperabilityProxy: false}", "s.yaml:4", "switched off"},
		"a read with a query":          {"reads: {count: 1, arrival: {rate: 1/s}, paths: ['/api/v1/pods?watch=1']}", "s.yaml:3", "no query"},
		"tokens without a pace":        {"tokens: {count: 1}", "s.yaml:3", "arrival"},
		"a rotation without a signer":  {"events:\n- {at: 1s, rotateKey: {}}", "s.yaml:4", "cluster.signer"},
		"a delay for a user's signer":  {"cluster:\n  signer: {socket: s, delay: 1ms}", "s.yaml:4", "keep one"},
		"a signer whose gate is alpha": {"cluster:\n  emulatedVersion: 1.33\n  signer: {}", "s.yaml:5", "ExternalServiceAccountTokenSigner: true"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := parseRest(c.text)
			assert.ErrorContains(t, err, c.line)
			assert.ErrorContains(t, err, c.want)
		})
	}
}
