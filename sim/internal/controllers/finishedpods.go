package controllers

import (
	corev1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"
)

// finishedAsDeleted shows the claim controller a finished pod as one that is being deleted.
//
// It deletes a finished pod's claim, then finds the claim missing and makes another (syncPod in
// pkg/controller/resourceclaim/controller.go spares only deleted pods). Its cache of 100 recent
// claims usually ends that after a round, but with more pods than that it never stops.
type finishedAsDeleted struct{ coreinformers.PodInformer }

type (
	finishedLister          struct{ corelisters.PodLister }
	finishedNamespaceLister struct{ corelisters.PodNamespaceLister }
)

func (i finishedAsDeleted) Lister() corelisters.PodLister {
	return finishedLister{i.PodInformer.Lister()}
}

func (l finishedLister) Pods(namespace string) corelisters.PodNamespaceLister {
	return finishedNamespaceLister{l.PodLister.Pods(namespace)}
}

func (l finishedNamespaceLister) Get(name string) (*corev1.Pod, error) {
	pod, err := l.PodNamespaceLister.Get(name)
	if err != nil || pod.DeletionTimestamp != nil || !podapi.IsPodTerminal(pod) {
		return pod, err
	}
	shown := *pod
	shown.DeletionTimestamp = &pod.CreationTimestamp
	return &shown, nil
}
