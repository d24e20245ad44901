package state

import (
	"cmp"
	"slices"
)

// Attributes are the BGP path attributes that the operator can choose for a route. The zero value is a
// route without any.
type Attributes struct {
	Communities      []uint32    `json:"communities,omitempty"`
	LargeCommunities [][3]uint32 `json:"large_communities,omitempty"`
	// LocalPreference reaches only iBGP peers. It is nil for the default, 100.
	LocalPreference *uint32 `json:"local_preference,omitempty"`
	MED             uint32  `json:"med,omitzero"`
}

// With returns a merged with b. The result has the communities of both, sorted and each once. Where
// both set a preference, b's wins.
func (a Attributes) With(b Attributes) Attributes {
	communities := slices.Concat(a.Communities, b.Communities)
	slices.Sort(communities)

	large := slices.Concat(a.LargeCommunities, b.LargeCommunities)
	slices.SortFunc(large, func(x, y [3]uint32) int { return slices.Compare(x[:], y[:]) })

	return Attributes{
		Communities:      slices.Compact(communities),
		LargeCommunities: slices.Compact(large),
		LocalPreference:  cmp.Or(b.LocalPreference, a.LocalPreference),
		MED:              cmp.Or(b.MED, a.MED),
	}
}

// ClassID identifies a Class. Zero stands for a route without attributes.
type ClassID uint16

// MaxClassID is the highest ID that a class can have.
const MaxClassID ClassID = 60_000

// classMetricBase is added to a class's ID to give its metric.
const classMetricBase = 1_000_000

// Metric returns the metric of the kernel routes that FRR announces in this class. FRR's route map
// tells the class by the metric, so a prefix is never announced without its attributes.
func (id ClassID) Metric() int { return classMetricBase + int(id) }

// ClassOfMetric returns the class that has a metric, or zero if none has.
func ClassOfMetric(metric int) ClassID {
	if metric <= classMetricBase || metric > MaxClassID.Metric() {
		return 0
	}
	return ClassID(metric - classMetricBase)
}

// Class is one set of Attributes, which many announcements share.
type Class struct {
	ID ClassID `json:"id"`
	Attributes
}
