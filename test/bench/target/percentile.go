package target

import (
	"math"
	"slices"
)

// Percentile goes by the nearest rank.
func Percentile(samples []float64, p float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(math.Ceil(p/100*float64(len(samples))))-1]
}
