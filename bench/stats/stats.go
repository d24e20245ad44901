// Package stats summarises noisy measurements by medians and quartiles, so that one
// disturbed round cannot move a result.
package stats

import (
	"math"
	"slices"
)

// A Summary is the median of some samples, and the quartiles around it.
type Summary struct {
	Median float64 `json:"median"`
	Q1     float64 `json:"q1"`
	Q3     float64 `json:"q3"`
}

// Summarize returns the zero Summary for no samples.
func Summarize(samples []float64) Summary {
	return Summary{Median: Quantile(samples, 0.5), Q1: Quantile(samples, 0.25), Q3: Quantile(samples, 0.75)}
}

// Quantile interpolates the value below which the share q of the samples
// lies. It is 0 for no samples.
func Quantile(samples []float64, q float64) float64 {
	if len(samples) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(samples))
	whole, fraction := math.Modf(q * float64(len(sorted)-1))
	below, above := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return below + fraction*(above-below)
}

// Ratios divides each sample by the one taken in the same round, which cancels
// whatever slowed that whole round. It leaves out rounds that divide by zero.
func Ratios(numerators, denominators []float64) []float64 {
	var ratios []float64
	for i := range min(len(numerators), len(denominators)) {
		if denominators[i] != 0 {
			ratios = append(ratios, numerators[i]/denominators[i])
		}
	}
	return ratios
}
