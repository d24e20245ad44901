package flowcache

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/flowcache/datapath"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	cacheloader "ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/pkg/task"
)

// This file loads the programs, which takes a second or more.

// TryLoad loads the programs and unloads them again. It returns the reason why this host cannot run them.
func TryLoad(flows int) error {
	err := datapath.Probe()
	if err != nil {
		return err
	}
	programs, err := cacheloader.Load(cacheloader.Options{Flows: flows})
	if err != nil {
		return err
	}
	return programs.Close()
}

// awaitDatapath returns true once Open vSwitch has a datapath in the kernel, and false if ctx ends first.
func (c *Cache) awaitDatapath(ctx context.Context) bool {
	if c.opts.Programs.WithoutOVS {
		return ctx.Err() == nil
	}

	appeared := task.NewSignal()
	listen := func() (nlsock.Source, error) { return nlsock.Listen(nlsock.Links) }
	isDatapath := func(name state.Device) bool { return name == datapathDevice }
	noteEvent := func(event nlsock.Message) {
		if event.Type == unix.RTM_NEWLINK && nlsock.IsNamed(event.Data, isDatapath) {
			appeared.Send()
		}
	}
	stop := task.Start(func(ctx context.Context) { nlsock.Follow(ctx, listen, appeared.Send, noteEvent) })
	defer stop()

	for {
		select {
		case <-ctx.Done():
			return false
		case <-appeared:
		}
		err := datapath.Probe()
		if err == nil {
			return ctx.Err() == nil
		}
		c.publishDown(err)
	}
}

// loadUnlessCancelled returns as soon as ctx ends. The kernel cannot be interrupted, so the loading goes on,
// and its result is closed.
func loadUnlessCancelled(ctx context.Context, opts cacheloader.Options) (*cacheloader.Programs, error) {
	type result struct {
		programs *cacheloader.Programs
		err      error
	}
	done := make(chan result)
	go func() {
		programs, err := cacheloader.Load(opts)
		select {
		case done <- result{programs, err}:
		case <-ctx.Done():
			if err == nil {
				programs.Close()
			}
		}
	}()

	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case loaded := <-done:
		if loaded.err != nil || opts.WithoutOVS {
			return loaded.programs, loaded.err
		}
		if err := proveProbes(loaded.programs); err != nil {
			loaded.programs.Close()
			return nil, err
		}
		return loaded.programs, nil
	}
}

// proveProbes makes sure that each probe fires. They rely on internal functions of the kernel, and with a silent
// one the cache would go on with a flow that OVS or conntrack has revoked.
func proveProbes(programs *cacheloader.Programs) error {
	err := datapath.Exercise()
	if err != nil {
		return fmt.Errorf("its probes cannot be tried: %w", err)
	}
	silent := programs.SilentProbes()
	if len(silent) > 0 {
		return fmt.Errorf("this kernel does not run its probes on %s", strings.Join(silent, ", "))
	}
	return nil
}
