package nodes

// Failed says whether a node is between Fail and Recover.
func (k *Kubelet) Failed(node string) bool { return k.hasFailed(node) }
