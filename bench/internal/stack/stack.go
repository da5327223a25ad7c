// Package stack runs the control plane that a kwokctl user would, as five processes on this machine:
// etcd, kube-apiserver, kube-controller-manager, kube-scheduler and kwok. Each is a copy of the
// calling program. Flags follow kwokctl's with --disable-qps-limits (kwok/pkg/kwokctl/components),
// and depart from them only in the stack's favour: no fsync, no leader election, no metrics ports.
package stack

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	loopback     = "127.0.0.1"
	bootDeadline = 2 * time.Minute
	// kwokctl's default --heartbeat-factor of 5 stretches the lease, the grace period and the monitor's period.
	leaseDuration = 5 * 40 * time.Second
	monitorPeriod = 5 * 5 * time.Second
)

// etcd has no credentials, so it listens on sockets in the private folder. It wants them named like addresses.
var (
	etcdClientURLs = []url.URL{{Scheme: "unix", Host: "etcd:2379"}}
	etcdPeerURLs   = []url.URL{{Scheme: "unix", Host: "etcd:2380"}}
)

// Stack is a running control plane.
type Stack struct {
	// Kubeconfig is the path of an administrator's.
	Kubeconfig string
	Client     kubernetes.Interface
	// Boot is the time from the first process's start until the API server was ready.
	Boot time.Duration

	dir       string
	processes []*process
}

type process struct {
	name  string
	cmd   *exec.Cmd
	ended chan struct{}
}

// Start returns once the API server is ready. The other components may still be starting.
func Start(ctx context.Context) (_ *Stack, err error) {
	s := &Stack{}
	if s.dir, err = os.MkdirTemp("", "fleetsim-stock-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			// Its complaint about a dead component would repeat err.
			_, _ = s.Stop()
		}
	}()
	port, err := s.connect()
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := s.startServer(ctx, port); err != nil {
		return nil, err
	}
	s.Boot = time.Since(began)
	client := []string{"--kubeconfig=" + kubeconfigFile, "--kube-api-qps=5000", "--kube-api-burst=10000", "--leader-elect=false", "--secure-port=0"}
	return s, errors.Join(
		s.spawn("kwok", kubeconfigFile),
		s.spawn("kube-scheduler", client...),
		s.spawn("kube-controller-manager", append(client, "--root-ca-file="+certFile, "--service-account-private-key-file="+signingKeyFile,
			"--node-monitor-period="+monitorPeriod.String(), "--node-monitor-grace-period="+leaseDuration.String(),
			"--flex-volume-plugin-dir=volume-plugins")...),
	)
}

// connect picks a free port, and makes the credentials and a client for it.
func (s *Stack) connect() (port string, err error) {
	// kube-apiserver's command takes a port and not a listener.
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	address := listener.Addr().String()
	if err := errors.Join(listener.Close(), writeCredentials(s.dir, address)); err != nil {
		return "", err
	}
	s.Kubeconfig = filepath.Join(s.dir, kubeconfigFile)
	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
	if err != nil {
		return "", err
	}
	config.QPS = -1
	if s.Client, err = kubernetes.NewForConfig(config); err != nil {
		return "", err
	}
	_, port, err = net.SplitHostPort(address)
	return port, err
}

func (s *Stack) startServer(ctx context.Context, port string) error {
	err := s.spawn("etcd", "--data-dir=etcd-data", "--unsafe-no-fsync", "--auto-compaction-retention=1", "--quota-backend-bytes=8589934592")
	if err != nil {
		return err
	}
	// A server that started first would lose a second to its client's back-off.
	if err := s.await(ctx, "etcd", func(context.Context) error {
		_, err := os.Stat(filepath.Join(s.dir, etcdClientURLs[0].Host))
		return err
	}); err != nil {
		return err
	}
	err = s.spawn("kube-apiserver", "--etcd-servers="+etcdClientURLs[0].String(),
		"--bind-address="+loopback, "--advertise-address="+loopback, "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--tls-cert-file="+certFile, "--tls-private-key-file="+keyFile, "--token-auth-file="+tokenFile,
		"--anonymous-auth=false", "--authorization-mode=Node,RBAC", "--allow-privileged=true", "--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-key-file="+signingKeyFile, "--service-account-signing-key-file="+signingKeyFile,
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--max-requests-inflight=0", "--max-mutating-requests-inflight=0", "--enable-priority-and-fairness=false")
	if err != nil {
		return err
	}
	return s.await(ctx, "kube-apiserver", func(ctx context.Context) error {
		return s.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// AwaitControllers returns once kube-controller-manager is at work.
func (s *Stack) AwaitControllers(ctx context.Context) error {
	return s.await(ctx, "kube-controller-manager", func(ctx context.Context) error {
		_, err := s.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (s *Stack) await(ctx context.Context, name string, ready func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, bootDeadline, true, func(ctx context.Context) (bool, error) {
		last = ready(ctx)
		return last == nil, s.casualties()
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", name, errors.Join(err, last))
	}
	return nil
}

func (s *Stack) spawn(name string, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, name+".log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	p := &process{name: name, cmd: exec.Command(self, append([]string{marker, name}, args...)...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = s.dir, log, log
	// Out of reach of the terminal's Ctrl-C, so that the driver can still clean up.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// The component ends when this pipe closes.
	if _, err := p.cmd.StdinPipe(); err != nil {
		return err
	}
	if err := p.cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", name, err)
	}
	s.processes = append(s.processes, p)
	go func() {
		// Any end before Stop is a failure, whatever its status.
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	return nil
}

// casualties reports the components that have ended, with the end of their logs.
func (s *Stack) casualties() (err error) {
	const tailBytes = 1500
	for _, p := range s.processes {
		select {
		case <-p.ended:
			log, _ := os.ReadFile(filepath.Join(s.dir, p.name+".log"))
			err = errors.Join(err, fmt.Errorf("%s ended (%s): %s", p.name, p.cmd.ProcessState, log[max(0, len(log)-tailBytes):]))
		default:
		}
	}
	return err
}

// Stop ends the processes, removes their folder, and returns the sum of their peak resident memory.
// It is an error if one of them had ended by itself.
func (s *Stack) Stop() (peakMemoryBytes int64, err error) {
	err = s.casualties()
	for _, p := range s.processes {
		// This fails only for a process that has ended.
		_ = p.cmd.Process.Kill()
	}
	unit := int64(1024)
	if runtime.GOOS == "darwin" {
		unit = 1
	}
	for _, p := range s.processes {
		<-p.ended
		peakMemoryBytes += unit * p.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	}
	return peakMemoryBytes, errors.Join(err, os.RemoveAll(s.dir))
}
