package replay_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/signer"
)

func TestDroppingAKeyRefusesItsTokens(t *testing.T) {
	// The first token is signed long before the rotation and reviewed after it. The second is signed after it.
	r := play(t, `cluster: {signer: {delay: 20ms}}
tokens: {count: 2, arrival: {rate: 1/4s}}
events: [{at: 2s, rotateKey: {oldKeys: drop}}]`).result
	assert.Equal(t, []int{2, 2, 1, 1, 0}, []int{r.Tokens.Count, r.Tokens.Keys, r.Tokens.Verified, r.Tokens.Refused, r.Tokens.VerifiedAcrossRotation})
	assert.GreaterOrEqual(t, *r.Tokens.P50Ms, 20.0)
	assert.Contains(t, findingKinds(r), "tokenError")
}

func TestEveryKindOf404IsCounted(t *testing.T) {
	r := play(t, `reads:
  count: 4
  arrival: {rate: 100/s}
  paths: [/api/v1/pods, /api/v1/nodes/absent, /api/v1/absent, /apis/absent.example.com/v1/things]`).result
	assert.Equal(t, []int{4, 3, 0}, []int{r.Reads.Count, r.Reads.NotFound, r.Reads.Failed})
}

func TestAUsersOwnSigner(t *testing.T) {
	// t.TempDir's long names would overflow the path of a Unix socket.
	dir, err := os.MkdirTemp("", "signer")
	require.NoError(t, err)
	defer func() { assert.NoError(t, os.RemoveAll(dir)) }()
	socket := filepath.Join(dir, "socket")
	body := "cluster: {signer: {socket: " + socket + "}}\ntokens: {count: 4, arrival: {rate: 100/s}}"

	_, err = try(t, body, nil)
	assert.ErrorContains(t, err, "test.yaml:4")
	assert.ErrorContains(t, err, "start it first")

	_, err = signer.Start(socket, 0)
	require.NoError(t, err)
	o := play(t, body)
	assert.Equal(t, 4, o.result.Tokens.Verified)
	for _, record := range o.records {
		if record.Token != nil {
			assert.Equal(t, "key-1", record.Token.Key)
		}
	}
}
