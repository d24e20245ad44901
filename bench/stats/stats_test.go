package stats

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestQuantile(t *testing.T) {
	for _, c := range []struct {
		samples []float64
		q, want float64
	}{
		{nil, 0.5, 0},
		{[]float64{7}, 0.99, 7},
		{[]float64{9, 1, 5}, 0.5, 5},
		{[]float64{4, 1, 2, 3}, 0.5, 2.5},
		{[]float64{4, 1, 2, 3}, 0, 1},
		{[]float64{4, 1, 2, 3}, 1, 4},
		{[]float64{0, 100}, 0.25, 25},
	} {
		if got := Quantile(c.samples, c.q); got != c.want {
			t.Errorf("Quantile(%v, %v) = %v, want %v", c.samples, c.q, got, c.want)
		}
	}
}

func TestSummaryIsOrderedAndLeavesItsInputAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := rapid.Map(rapid.IntRange(0, 1e9), func(n int) float64 { return float64(n) })
		samples := rapid.SliceOfN(whole, 1, 50).Draw(t, "samples")
		before := slices.Clone(samples)
		s := Summarize(samples)
		if !slices.IsSorted([]float64{slices.Min(samples), s.Q1, s.Median, s.Q3, slices.Max(samples)}) {
			t.Errorf("the summary is %+v", s)
		}
		if !slices.Equal(samples, before) {
			t.Errorf("the samples became %v", samples)
		}
	})
}

func TestRatiosPairRounds(t *testing.T) {
	got := Ratios([]float64{6, 60, 5, 1}, []float64{2, 20, 0})
	if want := []float64{3, 3}; !slices.Equal(got, want) {
		t.Errorf("Ratios = %v, want %v", got, want)
	}
}
