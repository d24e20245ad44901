package firewall

import (
	"bytes"
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// This file looks samples up in the sets and maps of nftables.

// Values of nftables that package unix does not name.
const (
	attrElementKeyEnd      = 10 // NFTA_SET_ELEM_KEY_END
	attrElementExpressions = 11 // NFTA_SET_ELEM_EXPRESSIONS
	elementCatchAll        = 2  // NFT_SET_ELEM_CATCHALL
)

// set is a set or a map.
type set struct {
	elements []element
	// keyLength and valueLength are zero if no element has a key, or a value.
	keyLength, valueLength int
	// verdicts holds each verdict of the elements once.
	verdicts     []verdict
	hasIntervals bool
	// isOpaque is set if find cannot search the set, because it has a catch-all or ranges of concatenations.
	isOpaque bool
	// statement names an element's own statement, such as a limit, unless all of them are counters.
	statement string
}

type element struct {
	key []byte
	// endsInterval is set if key is the first one after an interval.
	endsInterval bool
	verdict      verdict
}

func (t *nftTable) set(name string) *set {
	s := t.sets[name]
	if s != nil {
		return s
	}
	s = &set{hasIntervals: t.flagsOf(name)&unix.NFT_SET_INTERVAL != 0}
	t.sets[name] = s
	request := t.request(unix.NFTA_SET_ELEM_LIST_TABLE, unix.NFTA_SET_ELEM_LIST_SET, name)
	err := t.snapshot.kernel.dump(unix.NFT_MSG_GETSETELEM, request, func(data nlsock.Bytes) {
		for _, attrs := range data.From(nfgenmsgSize).Attr(unix.NFTA_SET_ELEM_LIST_ELEMENTS).Attrs() {
			s.add(attrs)
		}
	})
	t.noteFailure("set "+name, err)

	isListed := map[verdict]bool{}
	for _, e := range s.elements {
		if !e.endsInterval && !isListed[e.verdict] {
			isListed[e.verdict] = true
			s.verdicts = append(s.verdicts, e.verdict)
			t.mention(e.verdict)
		}
	}
	return s
}

func (s *set) add(attrs nlsock.Bytes) {
	flags := attrs.Attr(unix.NFTA_SET_ELEM_FLAGS).BigUint32()
	e := element{
		key:          slices.Clone(attrs.Attr(unix.NFTA_SET_ELEM_KEY).Attr(unix.NFTA_DATA_VALUE)),
		endsInterval: flags&unix.NFT_SET_ELEM_INTERVAL_END != 0,
	}
	if v := attrs.Attr(unix.NFTA_SET_ELEM_DATA).Attr(unix.NFTA_DATA_VERDICT); v != nil {
		e.verdict = parseVerdict(v)
	}
	if e.verdict.kind == queues {
		s.statement = "queue"
	}
	s.elements = append(s.elements, e)
	s.keyLength = max(s.keyLength, len(e.key))
	s.valueLength = max(s.valueLength, len(attrs.Attr(unix.NFTA_SET_ELEM_DATA).Attr(unix.NFTA_DATA_VALUE)))
	s.isOpaque = s.isOpaque || flags&elementCatchAll != 0 || attrs.Attr(attrElementKeyEnd) != nil

	s.noteStatement(attrs.Attr(unix.NFTA_SET_ELEM_EXPR))
	for _, expression := range attrs.Attr(attrElementExpressions).Attrs() {
		s.noteStatement(expression)
	}
}

func (s *set) noteStatement(expression nlsock.Bytes) {
	name := expression.Attr(unix.NFTA_EXPR_NAME).String()
	if name != "" && !onlyCounts(name) {
		s.statement = cmp.Or(s.statement, name)
	}
}

// lookUp says whether a key is in the set, and which verdicts it may then get.
func (s *set) lookUp(key field) (chance, []verdict) {
	certainty := key.certainty()
	switch {
	case len(s.verdicts) == 0:
		return never, nil
	case certainty != always || s.isOpaque:
		return max(certainty, byFlow), s.verdicts
	}
	e := s.find(key.values())
	if e == nil {
		return never, nil
	}
	return always, []verdict{e.verdict}
}

// find returns the element of a key, or nil. An interval is found by the element with which it starts.
func (s *set) find(key []byte) *element {
	var nearest *element
	for i := range s.elements {
		e := &s.elements[i]
		order := bytes.Compare(e.key, key)
		if order == 0 && !e.endsInterval {
			return e
		}
		if order > 0 || !s.hasIntervals {
			continue
		}
		switch {
		case nearest == nil || bytes.Compare(e.key, nearest.key) > 0:
			nearest = e
		case bytes.Equal(e.key, nearest.key) && !e.endsInterval: // One interval starts where another ends.
			nearest = e
		}
	}
	if nearest == nil || nearest.endsInterval {
		return nil
	}
	return nearest
}

// lookupStep looks a register up in a set or a map.
func (t *nftTable) lookupStep(data nlsock.Bytes) step {
	name := data.Attr(unix.NFTA_LOOKUP_SET).String()
	isInverted := data.Attr(unix.NFTA_LOOKUP_FLAGS).BigUint32()&unix.NFT_LOOKUP_F_INV != 0
	givesVerdict := isVerdictMap(data)
	if givesVerdict {
		t.set(name) // This mentions the chains that the map leads to.
	}
	return func(p *trial) result {
		s := t.set(name)
		passes, verdicts := s.lookUp(p.registers.read(data.Attr(unix.NFTA_LOOKUP_SREG), s.keyLength))
		r := result{name: p.registers.source, passes: passes.invertedIf(isInverted)}
		switch {
		case t.changesSilently(name):
			r = result{name: "dynamic set " + name, passes: byPacket}
			verdicts = s.verdicts
		case s.statement != "" && passes != never:
			r = result{name: s.statement + " in set " + name, passes: byPacket}
		}

		if givesVerdict {
			r.verdicts = verdicts
		} else if destination := data.Attr(unix.NFTA_LOOKUP_DREG); destination != nil {
			p.registers.write(destination, fixed(s.valueLength), "")
		}
		return r
	}
}
