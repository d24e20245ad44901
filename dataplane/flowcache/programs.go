package flowcache

import (
	"ovn-bgp-agent/loader"
	cacheloader "ovn-bgp-agent/loader/flowcache"
)

// programs gives the loaded programs the names by which the guard calls them.
type programs struct{ *cacheloader.Programs }

func (p *programs) forget() error              { return p.Invalidate() }
func (p *programs) vouch(at uint64) error      { return p.SetHostChecked(at) }
func (p *programs) innermost(ifindex int) bool { return p.IsInnermost(ifindex) }

func coarseNow() uint64 { return loader.Now() }
