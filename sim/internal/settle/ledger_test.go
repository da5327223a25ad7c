package settle

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

var pods = corev1.Resource("pods")

func podAt(revision string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: revision}}
}

// impatient gives up at once on a busy cluster, so that Wait answers either way.
func impatient() *Ledger { return New(time.Millisecond) }

func TestAHandlerIsBusyUntilItHasSeenTheLatestWrite(t *testing.T) {
	ledger := impatient()
	reader := ledger.newReader(pods, "kubelet", cache.ResourceEventHandlerFuncs{})
	ledger.Wrote(pods, 9)
	ledger.Wrote(pods, 7)
	reader.OnAdd(podAt("7"), false)
	require.ErrorContains(t, ledger.Wait(t.Context()), "kubelet has read pods up to revision 7 of 9")

	reader.OnDelete(podAt("9"))
	require.NoError(t, ledger.Wait(t.Context()))
}

func TestAHandlerMaySeeAWriteBeforeTheLedgerDoes(t *testing.T) {
	ledger := impatient()
	reader := ledger.newReader(pods, "kubelet", cache.ResourceEventHandlerFuncs{})
	reader.OnAdd(podAt("5"), false)
	ledger.Wrote(pods, 5)
	require.NoError(t, ledger.Wait(t.Context()))
}

func TestLeasesNeitherCountNorKeepTheClusterBusy(t *testing.T) {
	ledger := impatient()
	leases := corev1.Resource("leases")
	ledger.newReader(leases, "node-controller", cache.ResourceEventHandlerFuncs{})
	ledger.Wrote(leases, 3)
	require.NoError(t, ledger.Wait(t.Context()))
	require.Zero(t, ledger.Writes())
}

func TestAQueueItemIsBusyUntilItIsDone(t *testing.T) {
	ledger := impatient()
	require.NoError(t, ledger.WatchQueues())
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Name: "claims"})
	defer queue.ShutDown()
	queue.Add("a")
	queue.Add("a")
	item, _ := queue.Get()
	require.ErrorContains(t, ledger.Wait(t.Context()), "queue claims (1 outstanding)")

	queue.Done(item)
	require.NoError(t, ledger.Wait(t.Context()))
}

func TestTheWatchdogNamesABusyProbe(t *testing.T) {
	ledger := impatient()
	ledger.AddProbe(func() string { return "scheduler is binding 1 pod" })
	require.ErrorContains(t, ledger.Wait(t.Context()), "still busy: scheduler is binding 1 pod")
}

func TestAwaitingATimerIsNoStall(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	looks, enough := 0, errors.New("looked often enough")
	err := impatient().WaitUntil(ctx, func() string {
		if looks++; looks == 5 {
			cancel(enough)
		}
		return "a timer"
	})
	require.ErrorIs(t, err, enough)
}

func TestARelistFailsTheRun(t *testing.T) {
	ledger := impatient()
	ledger.newReader(pods, "observer", cache.ResourceEventHandlerFuncs{}).OnDelete(cache.DeletedFinalStateUnknown{Obj: podAt("1")})
	require.ErrorContains(t, ledger.Wait(t.Context()), "observer lost its watch")
}

func TestTheWatchdogStopsAClusterThatWritesForEver(t *testing.T) {
	ledger := impatient()
	ledger.LimitWrites(func() int64 { return 3 })
	revision := uint64(0)
	ledger.AddProbe(func() string {
		revision++
		ledger.Wrote(pods, revision)
		return "a controller"
	})
	require.ErrorContains(t, ledger.Wait(t.Context()), "writes without a pause; still busy: a controller")
}
