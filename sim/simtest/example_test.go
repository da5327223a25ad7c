package simtest_test

import (
	"context"
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fleetsim/fleetsim/sim"
)

// Where there is no testing.T, as in a TestMain that shares one cluster among its tests, package sim does the same.
func Example_withoutATest() {
	ctx := context.Background()
	cluster, err := sim.Up(ctx, "", sim.UpOptions{})
	if err != nil {
		log.Fatal(err)
	}
	nodes, err := kubernetes.NewForConfigOrDie(cluster.Config()).CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		log.Fatal(err)
	}
	r, err := cluster.Stop()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(nodes.Items), "nodes with", r.Fleet.GPUs, "cards")
	// Output: 3 nodes with 20 cards
}
