package neutron

import (
	"net/http"
	"slices"

	"github.com/google/uuid"

	"ovn-bgp-agent/test/lab"
)

func (c *Cloud) startOctavia() {
	c.Controller.Start("python3", runDir+"/octavia.py", "--config-file", runDir+"/ovn.conf")
	c.lab.Eventually("the Octavia provider", func() error {
		return c.request(http.MethodPost, octaviaURL+"_is_listener_disabled", []string{""}, nil)
	})
}

// provider calls a method of the OVN provider, as Octavia's API would.
func (c *Cloud) provider(method string, reply any, arguments ...any) {
	c.t.Helper()
	c.octavia()
	c.must(c.request(http.MethodPost, octaviaURL+method, arguments, reply))
}

// A LoadBalancer leads the UDP echo port of its VIPs to one member.
type LoadBalancer struct {
	ID string
	// Ports holds the VIP's port, and then those of the additional VIPs.
	Ports []*Port

	cloud    *Cloud
	listener Attrs
}

// LoadBalancer creates a load balancer with a VIP in each of the subnets, which
// must be of this network.
func (n *Network) LoadBalancer(member *Port, subnets ...Subnet) *LoadBalancer {
	c := n.cloud
	c.t.Helper()
	lb := &LoadBalancer{ID: uuid.NewString(), cloud: c}
	var additional []Attrs
	for _, subnet := range subnets[1:] {
		additional = append(additional, Attrs{"network_id": n.ID, "subnet_id": subnet.ID})
	}
	var first portBody
	var others []portBody
	c.provider("create_vip_port", &[]any{&first, &others}, operatorProject, lb.ID, Attrs{"vip_network_id": n.ID, "vip_subnet_id": subnets[0].ID}, additional)
	for i, body := range append([]portBody{first}, others...) {
		lb.Ports = append(lb.Ports, &Port{Resource: c.resource("ports", "port", body.ID), MAC: body.MAC, Addrs: body.addrs(), Network: n})
		if i > 0 {
			additional[i-1]["port_id"], additional[i-1]["ip_address"] = body.ID, body.addrs()[0]
		}
	}

	pool, enabled := uuid.NewString(), Attrs{"loadbalancer_id": lb.ID, "protocol": "UDP", "admin_state_up": true}
	c.provider("lb_create", nil, enabled.with(Attrs{
		"id": lb.ID, "vip_address": first.addrs()[0], "vip_network_id": n.ID, "vip_port_id": first.ID, "additional_vips": additional,
	}))
	c.provider("pool_create", nil, enabled.with(Attrs{"id": pool, "lb_algorithm": "SOURCE_IP_PORT", "listener_id": nil}))
	lb.listener = enabled.with(Attrs{"id": uuid.NewString(), "protocol_port": lab.EchoPort, "default_pool_id": pool})
	c.provider("listener_create", nil, lb.listener)
	for _, addr := range member.Addrs {
		if !slices.ContainsFunc(lb.Ports, func(p *Port) bool { return p.Addrs[0].Is4() == addr.Is4() }) {
			continue
		}
		c.provider("member_create", nil, enabled.with(Attrs{
			"id": uuid.NewString(), "pool_id": pool, "address": addr, "protocol_port": lab.EchoPort, "subnet_id": member.Network.subnetOf(addr).ID,
		}))
	}
	return lb
}

// SetEnabled sets admin_state_up of the listener. That of the load balancer
// itself, the provider writes to OVN only with the next change.
func (lb *LoadBalancer) SetEnabled(enabled bool) {
	lb.cloud.t.Helper()
	lb.cloud.provider("listener_update", nil, lb.listener.with(Attrs{"admin_state_up": enabled}))
}

// Delete removes the load balancer with all its parts.
func (lb *LoadBalancer) Delete() {
	lb.cloud.t.Helper()
	lb.cloud.provider("lb_delete", nil, Attrs{"id": lb.ID, "cascade": true})
}
