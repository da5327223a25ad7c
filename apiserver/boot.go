package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	schedulingv1 "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"
	schedulingrest "k8s.io/kubernetes/pkg/registry/scheduling/rest"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
)

// replacedHooks each sleep for a second before they create anything (storage_rbac.go and storage_scheduling.go
// under k8s.io/kubernetes/pkg/registry). createSystemObjects creates the same objects at once.
var replacedHooks = []string{rbacrest.PostStartHookName, schedulingrest.PostStartHookName}

const (
	// pollInterval is for upstream state that gives no signal when it changes.
	pollInterval = time.Millisecond
	// hookTimeout is far longer than any post-start hook takes on a server that works.
	hookTimeout = time.Minute
)

// boot runs the server and waits until it is usable.
func (s *Server) boot(ctx context.Context, built *assembly) error {
	run, err := built.prepare()
	if err != nil {
		return err
	}
	generic := built.server.GenericAPIServer
	generic.ShutdownTimeout = time.Millisecond // Open watches are not worth waiting for.
	s.transport.Serve(generic.Handler)
	s.paths = generic.Handler.NonGoRestfulMux
	if s.metadata, err = metadata.NewForConfig(generic.LoopbackClientConfig); err != nil {
		return err
	}
	extensions, err := crdclient.NewForConfig(generic.LoopbackClientConfig)
	if err != nil {
		return err
	}
	s.definitions = extensions.CustomResourceDefinitions()
	client, err := kubernetes.NewForConfig(generic.LoopbackClientConfig)
	if err != nil {
		return err
	}

	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	alive, died := context.WithCancelCause(context.Background())
	go func() { died(errors.Join(errors.New("the server stopped"), run(serving))) }()
	s.onStop(func() {
		// k8s.io/apiserver/pkg/server/hooks.go exits the process if a post-start hook is interrupted.
		patience, cancel := context.WithTimeout(alive, hookTimeout)
		defer cancel()
		_ = awaitChecks(patience, generic.HealthzChecks(), isHook) // The server has to stop in any case.
		stopServing()
		<-alive.Done()
	})

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(alive, func() { cancel(context.Cause(alive)) })()
	if err := awaitChecks(ctx, generic.HealthzChecks(), startsInformers); err != nil {
		return err
	}
	if err := s.fence.FollowAll(ctx, built.informers, corev1.Resource("pods")); err != nil {
		return err
	}
	if err := s.AwaitAdmission(ctx); err != nil {
		return err
	}
	if err := createSystemObjects(ctx, client); err != nil {
		return fmt.Errorf("creating system objects: %w", err)
	}
	if err := s.policies.Warm(corev1.SchemeGroupVersion.WithKind("Pod")); err != nil {
		return err
	}
	if err := awaitChecks(ctx, generic.HealthzChecks(), func(string) bool { return true }); err != nil {
		return err
	}
	return s.AwaitAdmission(ctx)
}

func isHook(check string) bool { return strings.HasPrefix(check, "poststarthook/") }

func startsInformers(check string) bool {
	return check == "poststarthook/generic-apiserver-start-informers"
}

// awaitChecks waits until each selected health check has passed.
func awaitChecks(ctx context.Context, checks []healthz.HealthChecker, selected func(name string) bool) error {
	request := new(http.Request).WithContext(ctx)
	for _, check := range checks {
		if !selected(check.Name()) {
			continue
		}
		if err := poll(ctx, check.Name(), func() (bool, error) { return check.Check(request) == nil, nil }); err != nil {
			return err
		}
	}
	return nil
}

func poll(ctx context.Context, what string, done func() (bool, error)) error {
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) { return done() })
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("waiting for %s: %w", what, err)
}

// createSystemObjects creates upstream's own bootstrap objects. The store is empty, so none needs reconciling.
func createSystemObjects(ctx context.Context, client kubernetes.Interface) error {
	var namespaces []corev1.Namespace
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		namespaces = append(namespaces, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	rbac := client.RbacV1()
	errs := []error{
		createAll(ctx, client.CoreV1().Namespaces().Create, namespaces...),
		createAll(ctx, rbac.ClusterRoles().Create, append(bootstrappolicy.ClusterRoles(), bootstrappolicy.ControllerRoles()...)...),
		createAll(ctx, rbac.ClusterRoleBindings().Create, append(bootstrappolicy.ClusterRoleBindings(), bootstrappolicy.ControllerRoleBindings()...)...),
	}
	for namespace, roles := range bootstrappolicy.NamespaceRoles() {
		errs = append(errs, createAll(ctx, rbac.Roles(namespace).Create, roles...))
	}
	for namespace, bindings := range bootstrappolicy.NamespaceRoleBindings() {
		errs = append(errs, createAll(ctx, rbac.RoleBindings(namespace).Create, bindings...))
	}
	for _, class := range schedulingv1.SystemPriorityClasses() {
		errs = append(errs, createAll(ctx, client.SchedulingV1().PriorityClasses().Create, *class))
	}
	return errors.Join(errs...)
}

func createAll[T any](ctx context.Context, create func(context.Context, *T, metav1.CreateOptions) (*T, error), objects ...T) error {
	for i := range objects {
		// Upstream's controller for the system namespaces may come first.
		if _, err := create(ctx, &objects[i], metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}
