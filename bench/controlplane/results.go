package controlplane

import (
	"fmt"
	"slices"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
)

// Results are what the JSON file holds.
type Results struct {
	Machine    report.Machine `json:"machine"`
	Size       Size           `json:"size"`
	Runs       []*Run         `json:"runs"`
	RepairCase Case           `json:"repair_case,omitempty"`
	Repairs    []Repair       `json:"repairs,omitempty"`
	FRRImports *Imports       `json:"frr_imports,omitempty"`
}

// Figure is one measured value. AtLeast is set if the measurement was cut off, so
// that the value is only a lower bound.
type Figure struct {
	Value   float64 `json:"value"`
	AtLeast bool    `json:"at_least,omitempty"`
}

// Run holds the figures of one agent in one case, at one size. A figure that was not
// measured is nil.
type Run struct {
	Agent     Agent `json:"agent"`
	Case      Case  `json:"case"`
	Size      Size  `json:"size"`
	Announced int   `json:"announced"`

	ServerBytes     int     `json:"server_bytes"`
	ServerSend      *Figure `json:"server_send_seconds"`
	ColdStart       *Figure `json:"cold_start_seconds"`
	StartCPU        *Figure `json:"cold_start_cpu_seconds"`
	SpeakerStart    *Figure `json:"speaker_start_seconds,omitempty"`
	SpeakerStartCPU *Figure `json:"speaker_start_cpu_seconds,omitempty"`
	StartUserCPU    *Figure `json:"cold_start_user_cpu_seconds,omitempty"`
	StartServerCPU  *Figure `json:"cold_start_server_cpu_seconds,omitempty"`
	PortSamples     int     `json:"port_samples,omitempty"`
	PortMedian      *Figure `json:"port_median_seconds,omitempty"`
	PortP99         *Figure `json:"port_p99_seconds,omitempty"`
	LightPortMedian *Figure `json:"port_median_with_a_tenth_local_seconds,omitempty"`
	Failover        *Figure `json:"failover_seconds,omitempty"`
	Memory          *Figure `json:"peak_memory_mib"`
	ReconnectMemory *Figure `json:"peak_memory_after_reconnect_mib,omitempty"`
	ChurnCPU        *Figure `json:"churn_cpu_percent,omitempty"`
	ChurnWrites     *Figure `json:"churn_kernel_writes,omitempty"`
	ChurnPasses     *Figure `json:"churn_passes,omitempty"`
	FIPPasses       *Figure `json:"floating_ip_churn_passes,omitempty"`
	StartMemory     *Figure `json:"peak_memory_at_start_mib,omitempty"`
	Reschedule      *Figure `json:"reschedule_seconds,omitempty"`
	Received        *Figure `json:"received_bytes,omitempty"`
	ChurnUpdates    *Figure `json:"churn_updates_received,omitempty"`
	ResumeShare     *Figure `json:"received_after_leader_change_percent,omitempty"`
	FleetTime       *Figure `json:"fleet_seconds,omitempty"`
	FleetResume     *Figure `json:"fleet_after_leader_change_seconds,omitempty"`
	FleetMemory     *Figure `json:"fleet_server_memory_mib,omitempty"`
	ImportCPU       *Figure `json:"import_cpu_percent,omitempty"`
	TapPasses       *Figure `json:"tap_churn_passes,omitempty"`

	Imports *Imports `json:"imports,omitempty"`

	// portTimes holds the samples of one port from all rounds so far.
	portTimes []Figure
}

func (r *Run) sharesDatabaseWith(other *Run) bool {
	return r.Size == other.Size && r.Case.database() == other.Case.database()
}

// Repair is how long one kind of drift lasted.
type Repair struct {
	Drift string `json:"drift"`
	Time  Figure `json:"seconds"`
}

func load(path string) (*Results, error) {
	var r Results
	err := launch.ReadJSON(path, &r)
	if err != nil {
		return nil, err
	}
	if len(r.Runs) == 0 || slices.Contains(r.Runs, nil) {
		return nil, fmt.Errorf("%s holds no runs of this benchmark", path)
	}
	return &r, nil
}

// find returns the run of an agent in a case and at a size, or an empty Run if there was none.
func (r *Results) find(agent Agent, c Case, size Size) *Run {
	for _, run := range r.Runs {
		if run.Agent == agent && run.Case == c && run.Size == size {
			return run
		}
	}
	return &Run{}
}
