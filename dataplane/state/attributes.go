package state

import (
	"cmp"
	"slices"
)

// Attributes are what a route carries besides its prefix and its next hop. The zero
// value is a plain route.
type Attributes struct {
	Communities      []uint32    `json:"communities,omitempty"`
	LargeCommunities [][3]uint32 `json:"large_communities,omitempty"`
	// LocalPreference reaches only iBGP peers. It is nil for the default, 100.
	LocalPreference *uint32 `json:"local_preference,omitempty"`
	MED             uint32  `json:"med,omitzero"`
}

// With returns a with the communities of b added, in order and each once, and with
// whichever preferences b sets.
func (a Attributes) With(b Attributes) Attributes {
	communities, large := slices.Concat(a.Communities, b.Communities), slices.Concat(a.LargeCommunities, b.LargeCommunities)
	slices.Sort(communities)
	slices.SortFunc(large, func(x, y [3]uint32) int { return slices.Compare(x[:], y[:]) })
	return Attributes{
		Communities: slices.Compact(communities), LargeCommunities: slices.Compact(large),
		LocalPreference: cmp.Or(b.LocalPreference, a.LocalPreference), MED: cmp.Or(b.MED, a.MED),
	}
}

// ClassID names a set of Attributes. Zero stands for a plain route.
type ClassID uint16

// MaxClassID is the highest.
const MaxClassID ClassID = 60_000

// classMetrics is where the metrics of the classes begin.
const classMetrics = 1_000_000

// Metric is that of a kernel route which carries an announcement of the class. FRR
// tells the class by it, so a prefix is never announced without its attributes.
func (id ClassID) Metric() int { return classMetrics + int(id) }

// ClassOfMetric is zero for a metric that is no class's.
func ClassOfMetric(metric int) ClassID {
	if metric <= classMetrics || metric > MaxClassID.Metric() {
		return 0
	}
	return ClassID(metric - classMetrics)
}

// Class gives announcements their attributes.
type Class struct {
	ID ClassID `json:"id"`
	Attributes
}
