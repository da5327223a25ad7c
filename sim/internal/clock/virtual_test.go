package clock

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestVirtualFiresTimersByTimeThenByAge(t *testing.T) {
	var clock Virtual
	var fired []string
	note := func(name string) func() { return func() { fired = append(fired, name) } }
	clock.AfterFunc(time.Hour, note("late"))
	clock.AfterFunc(time.Minute, note("first"))
	stop := clock.AfterFunc(time.Second, note("stopped"))
	clock.AfterFunc(time.Minute, note("second"))
	stop()

	next, ok := clock.Next()
	require.True(t, ok)
	require.Equal(t, time.Minute, next)
	clock.Advance(next)
	require.Equal(t, []string{"first", "second"}, fired)
	require.Equal(t, Epoch.Add(time.Minute), clock.Now())
	require.Equal(t, 1, clock.Pending())
}

func TestVirtualNeverWrapsAround(t *testing.T) {
	var clock Virtual
	clock.Advance(time.Hour)
	clock.AfterFunc(math.MaxInt64, func() {})
	next, _ := clock.Next()
	require.Equal(t, time.Duration(math.MaxInt64), next)
}
