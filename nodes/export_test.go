package nodes

// Remembered counts the pods and nodes that the kubelet holds state for.
func (k *Kubelet) Remembered() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.runs) + len(k.machines)
}
