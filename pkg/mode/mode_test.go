package mode

import (
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
)

func TestFlowCache(t *testing.T) {
	auto := state.FlowCacheWant{Mode: state.FlowCacheAuto, Flows: 2000}
	on := state.FlowCacheWant{Mode: state.FlowCacheOn, Flows: 2000}
	var off state.FlowCacheWant
	tests := []struct {
		driver           config.Driver
		method           config.Method
		dataplane        state.Mode
		configured, want state.FlowCacheWant
	}{
		{config.DriverSB, config.MethodUnderlay, state.ModeAuto, auto, auto},
		{config.DriverNB, config.MethodUnderlay, state.ModeEBPF, on, on},
		{config.DriverNB, config.MethodVRF, state.ModeAuto, auto, auto},
		{config.DriverEVPN, config.MethodUnderlay, state.ModeAuto, auto, auto},
		{config.DriverNB, config.MethodUnderlay, state.ModeAuto, state.FlowCacheWant{Flows: 2000}, off},
		{config.DriverNB, config.MethodUnderlay, state.ModeOVS, on, off},
		{config.DriverNB, config.MethodOVN, state.ModeAuto, on, off},
		{config.DriverStretchedL2, config.MethodUnderlay, state.ModeAuto, on, off},
	}
	for _, tt := range tests {
		cfg := config.Config{Driver: tt.driver, Method: tt.method}
		cfg.Dataplane = config.Dataplane{Mode: tt.dataplane, FlowCache: tt.configured}
		if got := FlowCache(cfg); got != tt.want {
			t.Errorf("%+v: got %+v", tt, got)
		}
	}
}
