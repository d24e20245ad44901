package speaker

import (
	"fmt"

	"ovn-bgp-agent/dataplane/state"
)

// This file keeps track of the hops that the kernel does not take. They count as unusable (nexthops.go).

// refusal says why the kernel has refused a hop that passed every check of the speaker.
type refusal struct {
	cause string
	// retrying is set while the kernel is given the hop again.
	retrying bool
}

// withoutRefused leaves out the hops that the kernel refuses. That is a problem only if it refuses all.
func (s *Embedded) withoutRefused(hops []state.Hop, family state.Family) (r resolution) {
	anySound := false
	for _, hop := range hops {
		refused, found := s.refused[familyHop{Hop: hop, family: family}]
		if !found || refused.retrying {
			r.hops = append(r.hops, hop)
		}
		if found {
			r.problem = fmt.Errorf("the kernel refuses the gateway %s: %s", hop, refused.cause)
		} else {
			anySound = true
		}
	}
	if anySound {
		r.problem = nil
	}
	return r
}

// refuse takes hops out of use. If retrySoon is set, they are back as soon as no route has them.
func (s *Embedded) refuse(hops []state.RefusedHop, retrySoon bool) {
	for _, refused := range hops {
		setEntry(&s.refused, familyHop{Hop: refused.Hop, family: refused.Family}, refusal{cause: refused.Cause})
		s.mayRetryRefused = s.mayRetryRefused || retrySoon
		s.hostChanged()
	}
}

// reviewRefused is called once every route has been written. A hop that was tried again and not refused is
// sound. The others get their next try, if that is due.
func (s *Embedded) reviewRefused() {
	for hop, refused := range s.refused {
		switch {
		case refused.retrying:
			delete(s.refused, hop)
			s.hostChanged()
		case s.mayRetryRefused:
			s.refused[hop] = refusal{cause: refused.cause, retrying: true}
			s.hostChanged()
		}
	}
	s.mayRetryRefused = false
}
