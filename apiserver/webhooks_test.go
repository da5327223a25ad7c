package apiserver

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAllowedLoopbackAddressesAreDialed(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { assert.NoError(t, listener.Close()) }()
	address := listener.Addr().String()
	always, never := func(netip.AddrPort) bool { return true }, func(netip.AddrPort) bool { return false }
	for name, c := range map[string]struct {
		allow          func(netip.AddrPort) bool
		address, proxy string
		dialed         bool
	}{
		"nothing is allowed by default":  {nil, address, "", false},
		"an allowed address is dialed":   {always, address, "", true},
		"localhost means 127.0.0.1":      {always, strings.Replace(address, "127.0.0.1", "localhost", 1), "", true},
		"another address is not":         {never, address, "", false},
		"a proxy on loopback is refused": {always, address, "http://" + address, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("HTTPS_PROXY", c.proxy)
			connection, err := (&Server{config: Config{CallWebhook: c.allow}}).dialWebhook(t.Context(), "tcp", c.address)
			if !c.dialed {
				assert.ErrorContains(t, err, "not dialing")
				return
			}
			require.NoError(t, err)
			assert.NoError(t, connection.Close())
		})
	}
}
