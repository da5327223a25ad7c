package gpu

// CardUUID is the same for a card whether a slice or a device plugin names it.
func CardUUID(node string, card int) string { return "GPU-" + uuid(node, cardName(card)) }
