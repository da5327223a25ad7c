package cluster

// HoldKubelet has a node's kubelet leave its pods alone until release is called. The node stays Ready.
func (c *Cluster) HoldKubelet(node string) (release func()) {
	c.kubelet.Fail(node)
	return func() { c.kubelet.Recover(node) }
}
