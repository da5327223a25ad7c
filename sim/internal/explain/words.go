package explain

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// longestList keeps a sentence readable when there are hundreds of values. All MIG profiles fit.
const longestList = 32

func verb(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

func count(n int, thing string) string { return fmt.Sprintf("%d %s", n, verb(n, thing, thing+"s")) }

func list(items []string, conjunction string) string {
	switch last := len(items) - 1; {
	case last < 0:
		return "none"
	case last == 0:
		return items[0]
	case last >= longestList:
		return fmt.Sprintf("%s %s %d more", strings.Join(items[:4], ", "), conjunction, len(items)-4)
	default:
		return fmt.Sprintf("%s %s %s", strings.Join(items[:last], ", "), conjunction, items[last])
	}
}

func numerals(numbers []int) (texts []string) {
	for _, n := range numbers {
		texts = append(texts, strconv.Itoa(n))
	}
	return texts
}

func decimal(x float64) string { return strconv.FormatFloat(math.Round(x*1000)/1000, 'f', -1, 64) }

// quantity writes an amount of the named resource, in binary units if it counts bytes.
func quantity(name string, amount float64) string {
	if strings.Contains(name, "memory") || strings.Contains(name, "storage") || strings.HasPrefix(name, "hugepages") {
		for i, unit := range []string{"Ti", "Gi", "Mi", "Ki"} {
			if size := math.Pow(1024, float64(4-i)); amount >= size {
				return decimal(amount/size) + unit
			}
		}
	}
	return decimal(amount)
}
