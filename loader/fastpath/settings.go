package fastpath

import (
	"fmt"
	"time"

	"ovn-bgp-agent/loader"
)

// Renew lets the programs forward for the given time from now.
func (p *Programs) Renew(lease time.Duration) error {
	p.settings.Running = 1
	p.settings.LeaseEnd = loader.Now() + uint64(lease)
	return p.writeSettings()
}

// StandDown makes the programs leave every packet to the kernel until the next
// [Programs.Renew].
func (p *Programs) StandDown() error {
	p.settings.Running = 0
	return p.writeSettings()
}

// countWrite must precede each write to a prefix map. It makes the programs leave the
// packets that they are working on to the kernel; see struct settings in bpf/fastpath/maps.h.
func (p *Programs) countWrite() error {
	p.settings.Writes++
	err := p.writeSettings()
	loader.Fence()
	return err
}

func (p *Programs) writeSettings() error {
	if err := p.objects.Settings.Put(uint32(0), &p.settings); err != nil {
		return fmt.Errorf("write the programs' settings: %w", err)
	}
	return nil
}
