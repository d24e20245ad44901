package dataplane

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

func (*fakeHost) VRFs(*state.State) ([]kernel.VRF, error) { return nil, nil }

func (*fakeHost) syncVRFFilter([]kernel.VRF) ([]state.Change, error) { return nil, nil }

// vrfHost is a fakeHost with VRFs. It records the writes to their filter too.
type vrfHost struct {
	*fakeHost
	vrfs []kernel.VRF
}

func (h vrfHost) VRFs(*state.State) ([]kernel.VRF, error) { return slices.Clone(h.vrfs), nil }

func (h vrfHost) syncVRFFilter(vrfs []kernel.VRF) ([]state.Change, error) {
	var vnis []state.VNI
	for _, v := range vrfs {
		vnis = append(vnis, v.VNI)
	}
	return nil, h.try(fmt.Sprint("filter ", vnis))
}

func TestTheVRFFilterComesFirstAndGoesLast(t *testing.T) {
	both := []kernel.VRF{{VNI: 1, Wanted: true}, {VNI: 2}}
	for _, tt := range []struct {
		name                        string
		vrfs                        []kernel.VRF
		partial, otherMode, cleanup bool
		failAt                      string
		want                        []string
	}{
		{name: "a VNI goes", vrfs: both, want: []string{"filter [1 2]", addLink, announce, removeLink, "filter [1]"}},
		{name: "its device stays", vrfs: both, failAt: removeLink, want: []string{"filter [1 2]", addLink, announce, removeLink}},
		{name: "the filter fails", vrfs: both, failAt: "filter [1 2]", want: []string{"filter [1 2]", addLink, removeLink}},
		{name: "a partial State closes what is there", vrfs: both, partial: true, want: []string{"filter [1 2]", addLink}},
		{name: "a partial State removes nothing", partial: true, want: []string{addLink}},
		{name: "nor in another mode", vrfs: both, partial: true, otherMode: true, want: []string{addLink}},
		{name: "another mode", vrfs: both, otherMode: true, want: []string{"filter []", addLink, announce, removeLink}},
		{name: "a failed removal", otherMode: true, failAt: "filter []", want: []string{"filter []", addLink, announce, removeLink}},
		{name: "a cleanup", vrfs: both, cleanup: true, want: []string{addLink, removeLink, "filter []"}},
		{name: "a cleanup that fails", vrfs: both, cleanup: true, failAt: removeLink, want: []string{addLink, removeLink}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			fake, want := busyHost(tt.failAt)
			want.Partial = tt.partial
			want.VRFFilter = !tt.otherMode
			d := fake.dataplane()
			d.reader = vrfHost{fake, tt.vrfs}
			d.writer = vrfHost{fake, tt.vrfs}
			run := d.Apply
			if tt.cleanup {
				run = d.Cleanup
			}
			result, err := run(t.Context(), want)
			if err != nil {
				t.Fatal(err)
			}

			got := slices.DeleteFunc(fake.tried, func(write string) bool {
				return !strings.HasPrefix(write, "filter") && !slices.Contains([]string{addLink, announce, removeLink}, write)
			})
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("writes (-want +got):\n%s", diff)
			}
			major := slices.ContainsFunc(result.Faults, func(f state.Fault) bool { return !f.Minor })
			if wantMajor := tt.failAt != "" && !tt.otherMode; major != wantMajor {
				t.Errorf("faults = %+v, want a major one: %t", result.Faults, wantMajor)
			}
		})
	}
}
