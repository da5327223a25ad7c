package endpoint

import (
	"encoding/json"
	"math"
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/component-base/configz"
	kubeletconfig "k8s.io/kubelet/config/v1beta1"
	kubeletdefaults "k8s.io/kubernetes/pkg/kubelet/apis/config/v1beta1"
)

func (n *node) kubeletHandler() http.Handler {
	paths := http.NewServeMux()
	paths.Handle("GET /pods", serveJSON(n.podList))
	paths.Handle("GET /pods/{$}", serveJSON(n.podList))
	paths.Handle(configz.DefaultConfigzPath, serveJSON(n.configuration))
	healthz.InstallHandler(paths, healthz.PingHealthz)
	paths.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "The request is authorized, but a simulated kubelet serves only /pods, /healthz and /configz.", http.StatusNotImplemented)
	})
	guarded := n.server.guard.protect(n.address.Node, paths)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if why := n.failure(); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
			return
		}
		guarded.ServeHTTP(w, r)
	})
}

func serveJSON[T any](document func() T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(document()) // It fails only if the client has gone.
	}
}

func (n *node) podList() *corev1.PodList {
	list := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	for _, pod := range n.GetPods() {
		list.Items = append(list.Items, *pod)
	}
	return list
}

// configuration is upstream's defaults, but for what this endpoint and the node's object say otherwise.
func (n *node) configuration() map[string]*kubeletconfig.KubeletConfiguration {
	c := &kubeletconfig.KubeletConfiguration{TypeMeta: metav1.TypeMeta{APIVersion: kubeletconfig.SchemeGroupVersion.String(), Kind: "KubeletConfiguration"}}
	kubeletdefaults.SetObjectDefaults_KubeletConfiguration(c)
	if address, ok := n.port.Addr().(*net.TCPAddr); ok {
		c.Address, c.Port = loopback, int32(address.AddrPort().Port())
	}
	allocatable := n.allocatable()
	c.MaxPods = int32(min(allocatable.Pods().Value(), math.MaxInt32))
	c.Authentication.Webhook.CacheTTL, c.Authorization.Webhook = metav1.Duration{}, kubeletconfig.KubeletWebhookAuthorization{}
	return map[string]*kubeletconfig.KubeletConfiguration{"kubeletconfig": c}
}
