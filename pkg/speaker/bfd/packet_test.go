package bfd

import (
	"encoding/hex"
	"testing"
	"time"
)

func TestRFC5880_4_1_WireFormat(t *testing.T) {
	p := packet{diagnostic: detectionTimeExpired, state: Up, flags: poll, detectMult: 3, myDiscriminator: 1, yourDiscriminator: 2, desiredMinTx: time.Second, requiredMinRx: 300 * time.Millisecond}
	if got, want := hex.EncodeToString(p.encode()), "21e003180000000100000002000f4240000493e000000000"; got != want {
		t.Errorf("encoded %s, want %s", got, want)
	}
	if got, ok := decode(p.encode()); !ok || got != p {
		t.Errorf("decoded %+v, %t", got, ok)
	}
}

func TestRFC5880_6_8_6_DiscardsMalformedPackets(t *testing.T) {
	p := packet{state: Up, detectMult: 3, myDiscriminator: 1, yourDiscriminator: 2}
	if _, ok := decode(append(p.encode(), 0, 0)); !ok {
		t.Error("a packet with padding was discarded")
	}
	for name, spoil := range map[string]func([]byte) []byte{
		"cut short":             func(b []byte) []byte { return b[:23] },
		"another version":       func(b []byte) []byte { b[0] = 0; return b },
		"authenticated":         func(b []byte) []byte { b[1] |= 4; return b },
		"multipoint":            func(b []byte) []byte { b[1] |= 1; return b },
		"no multiplier":         func(b []byte) []byte { b[2] = 0; return b },
		"longer than it is":     func(b []byte) []byte { b[3] = 25; return b },
		"shorter than allowed":  func(b []byte) []byte { b[3] = 23; return b },
		"no own discriminator":  func(b []byte) []byte { b[7] = 0; return b },
		"up without knowing us": func(b []byte) []byte { b[11] = 0; return b },
	} {
		if _, ok := decode(spoil(p.encode())); ok {
			t.Errorf("a packet that is %s was taken", name)
		}
	}
}

// FuzzReceive passes whatever is accepted to a session in each state.
func FuzzReceive(f *testing.F) {
	f.Add(packet{state: Down, flags: poll, detectMult: 3, myDiscriminator: 1}.encode())
	f.Add(packet{state: Up, flags: demand, detectMult: 255, myDiscriminator: 1, yourDiscriminator: 1, desiredMinTx: time.Hour, requiredMinRx: time.Hour}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		p, ok := decode(b)
		if !ok {
			return
		}
		if again, ok := decode(p.encode()); !ok || again != p {
			t.Fatalf("%+v came back as %+v, %t", p, again, ok)
		}
		for state := range Up + 1 {
			m := newMachine(usual, 1)
			m.state = state
			m.receive(p)
			if m.detectionTime() < usual.Receive || m.transmitInterval() < usual.Transmit {
				t.Errorf("%+v gives the detection time %v and the interval %v", p, m.detectionTime(), m.transmitInterval())
			}
			if _, ok := decode(m.periodicPacket().encode()); !ok {
				t.Errorf("%+v is answered with the invalid %+v", p, m.periodicPacket())
			}
		}
	})
}
