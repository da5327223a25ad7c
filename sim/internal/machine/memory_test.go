package machine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheVariableReplacesWhatTheSystemSays(t *testing.T) {
	t.Setenv(MemoryVariable, "")
	m, err := ReadMemory()
	require.NoError(t, err)
	assert.Positive(t, m.Total)
	assert.LessOrEqual(t, m.Free, m.Total)

	t.Setenv(MemoryVariable, "3Gi")
	m, err = ReadMemory()
	require.NoError(t, err)
	assert.Equal(t, Memory{Total: 3 << 30, Free: 3 << 30, Owner: MemoryVariable}, m)

	for text, want := range map[string]string{"16": "with a unit", "16 GB": "write 16Gi"} {
		t.Setenv(MemoryVariable, text)
		_, err = ReadMemory()
		assert.ErrorContains(t, err, want)
	}
}
