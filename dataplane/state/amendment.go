package state

// Amendment turns the State that was applied last into the next one. It holds
// all that both have for some single addresses, and nothing else.
type Amendment struct {
	Old Exposure `json:"old,omitzero"`
	New Exposure `json:"new,omitzero"`
}

// Exposure is the part of a State that exists for the sake of single addresses.
type Exposure struct {
	Routes        []Route        `json:"routes,omitempty"`
	Neighbours    []Neighbour    `json:"neighbours,omitempty"`
	Rules         []Rule         `json:"rules,omitempty"`
	Announcements []Announcement `json:"announcements,omitempty"`
	FastEntries   []FastEntry    `json:"fast_entries,omitempty"`
}

// Amended tells how far an Amendment has come.
type Amended struct {
	// Done is unset if the whole of the next State has to be applied.
	Done    bool     `json:"done,omitzero"`
	Changes []Change `json:"changes,omitempty"`
}
