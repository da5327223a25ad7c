package result

// Cost is what the nodes that have a price cost over the run. Every figure is nil if none has one.
type Cost struct {
	// Total is the sum of the other three.
	Total *float64 `json:"total"`
	// Allocated and Idle split the price of nodes with cards by how much of those was held.
	Allocated *float64 `json:"allocated"`
	Idle      *float64 `json:"idle"`
	// WithoutGPUs is the price of nodes with no cards, which no namespace is charged for.
	WithoutGPUs *float64 `json:"withoutGpus"`
}

// Namespace is what one namespace's claims held. A claim counts once, however many pods share it.
type Namespace struct {
	GPUHours *float64 `json:"gpuHours"`
	// Cost is nil if no node has a price, or if the namespace held a card that has none.
	Cost *float64 `json:"cost"`
}
