package neutron

import (
	"net/http"
	"strings"
)

// A Member is a user with the role of that name in a project of its own, and no other right.
type Member struct {
	cloud   *Cloud
	project string
}

// Member adds one, whose project's ID repeats a hexadecimal digit. Its default security
// group admits everything.
func (c *Cloud) Member(digit string) Member {
	m := Member{c, strings.Repeat(digit, len(operatorProject))}
	m.Do(c.admitEverything)
	return m
}

// Do makes the member the caller of the cloud's methods while work runs. Nothing else
// may use the API meanwhile.
func (m Member) Do(work func()) {
	m.cloud.caller = caller{project: m.project, member: true}
	defer func() { m.cloud.caller = caller{project: operatorProject} }()
	work()
}

// caller is who uses the API.
type caller struct {
	project string
	member  bool
}

// sign adds what Keystone's middleware would. A request without it is an administrator's.
func (c caller) sign(request *http.Request) {
	if c.member {
		request.Header.Set("X-Project-Id", c.project)
		request.Header.Set("X-User-Id", c.project)
		request.Header.Set("X-Roles", "member,reader")
	}
}

// elevate lends the caller the rights of a service such as Nova, and returns the function that ends that.
func (c *Cloud) elevate() (end func()) {
	if !c.caller.member {
		return func() {}
	}
	c.caller.member = false
	return func() { c.caller.member = true }
}

// TryCreate posts a resource, and returns Neutron's refusal if there is one.
func (c *Cloud) TryCreate(path, kind string, attrs Attrs) error {
	return c.request(http.MethodPost, neutronURL+path, Attrs{kind: attrs.with(Attrs{"project_id": c.caller.project})}, nil)
}

// MakeExternal lets the caller's routers have their gateway on its network, by an RBAC rule.
func (n *Network) MakeExternal() {
	n.cloud.t.Helper()
	create[struct{}](n.cloud, "rbac-policies", "rbac_policy", Attrs{
		"object_type": "network", "object_id": n.ID, "action": "access_as_external", "target_tenant": n.cloud.caller.project,
	})
}

// DefaultRouter creates a router as a member can: with SNAT, and a gateway on each of
// the external networks.
func (c *Cloud) DefaultRouter(name string, inside *Network, external ...*Network) *Router {
	c.t.Helper()
	id := create[struct{ ID string }](c, "routers", "router", Attrs{"name": name, "external_gateway_info": Attrs{"network_id": external[0].ID}}).ID
	r := &Router{Resource: c.resource("routers", "router", id)}
	for _, n := range external[1:] {
		c.call(http.MethodPut, r.path+"/add_external_gateways", Attrs{"router": Attrs{"external_gateways": []Attrs{{"network_id": n.ID}}}}, nil)
	}
	r.Attach(inside)
	return r
}

// LimitRate gives a port a QoS policy with a limit and a minimum for what it sends, in
// kilobits per second. Neutron must run with its qos plugin.
func (p *Port) LimitRate(limit, minimum int) {
	c := p.cloud
	c.t.Helper()
	policy := create[struct{ ID string }](c, "qos/policies", "policy", Attrs{"name": "limited"}).ID
	rules := "qos/policies/" + policy
	c.call(http.MethodPost, rules+"/bandwidth_limit_rules", Attrs{"bandwidth_limit_rule": Attrs{"max_kbps": limit}}, nil)
	c.call(http.MethodPost, rules+"/minimum_bandwidth_rules", Attrs{"minimum_bandwidth_rule": Attrs{"min_kbps": minimum}}, nil)
	p.Update(Attrs{"qos_policy_id": policy})
}
