package podsync

import "k8s.io/apimachinery/pkg/api/resource"

// Amount reads an annotation that holds a quantity. Without a valid one, it is zero.
func Amount(text string) int64 {
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return 0
	}
	return max(0, quantity.Value())
}
