package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// writeInOrder carries out steps, and puts the error of each in errs. It updates the snapshot to match. The
// watcher therefore does not take the steps' events for drift, and the next plan needs no new reading of the kernel.
func (k *Kernel) writeInOrder(steps []Step, errs []error) {
	var waiting []*request
	var positions []int // Of each waiting request among the steps.
	sendWaiting := func() {
		for i, err := range k.send(waiting) {
			errs[positions[i]] = err
		}
		waiting = nil
		positions = nil
	}

	for i, step := range steps {
		errs[i] = cmp.Or(step.Refused, k.have.checkInVRF(step))
		if errs[i] != nil {
			continue
		}
		r, err := k.requestFor(step)
		switch {
		case err != nil:
			errs[i] = err
		case r != nil:
			waiting = append(waiting, r)
			positions = append(positions, i)
		default:
			sendWaiting()
			errs[i] = k.writeAlone(step)
		}
	}
	sendWaiting()
}

// writeAlone carries out a step for which requestFor has no request.
func (k *Kernel) writeAlone(step Step) error {
	switch object := step.Object.(type) {
	case state.Link:
		return k.writeLink(step, object)
	case tableName:
		return k.writeTableName(object)
	case state.Sysctl:
		return k.writeSysctl(step.Op, object)
	case state.Rule:
		return k.writeRule(step.Op, object)
	case oldBridgeRule:
		return k.removeOldBridgeRule(object)
	}
	return fmt.Errorf("cannot write a %T", step.Object)
}

// ignoreGone returns nil for an error which only says that the object to remove does not exist.
func ignoreGone(err error) error {
	for _, gone := range []error{unix.ENOENT, unix.ESRCH, unix.ENODEV, unix.EADDRNOTAVAIL} {
		if errors.Is(err, gone) {
			return nil
		}
	}
	return err
}

func (k *Kernel) writeTableName(entry tableName) error {
	err := k.files.add(entry)
	k.have.tables = k.files.read()
	return err
}

func (k *Kernel) writeSysctl(op state.Op, sysctl state.Sysctl) error {
	on := op != state.Remove
	err := setSysctl(sysctl, on)
	if err != nil {
		return err
	}
	if on {
		k.have.sysctls[sysctl] = true
	} else {
		delete(k.have.sysctls, sysctl)
	}
	return nil
}

// ipNet converts a prefix for the netlink library, and keeps its host bits.
func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
