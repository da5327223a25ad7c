package source

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	maxQuoted = 120
	maxListed = 24
)

// Quote makes a user's text safe and short enough for a message.
func Quote(text string) string {
	if runes := []rune(text); len(runes) > maxQuoted {
		text = string(runes[:maxQuoted]) + "…"
	}
	return strconv.Quote(text)
}

// Closest returns the known word that word most likely means, or an empty string if none is near.
func Closest(word string, known []string) string {
	if len(word) > 253 {
		return ""
	}
	word = strings.ToLower(word)
	best, bestDistance := "", max(1, len(word)/3)+1
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		distance := editDistance(word, lower)
		if len(word) >= 4 && strings.HasPrefix(lower, word) {
			distance = min(distance, 1)
		}
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// Suggest words the fix for a word that is not among the known ones.
func Suggest(word string, known []string) string {
	if closest := Closest(word, known); closest != "" {
		return fmt.Sprintf("did you mean %s?", closest)
	}
	names := sets.List(sets.New(known...))
	switch {
	case len(names) == 0:
		return "there are none to choose from: add it, or remove this"
	case len(names) > maxListed:
		return fmt.Sprintf("use one of %s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return "use one of " + strings.Join(names, ", ")
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, current := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		current[0] = i
		for j := 1; j <= len(b); j++ {
			change := previous[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			current[j] = min(change, previous[j]+1, current[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				current[j] = min(current[j], older[j-2]+1)
			}
		}
		older, previous, current = previous, current, older
	}
	return previous[len(b)]
}
