package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"
)

// ErrNotRunning means that no agent listens on the socket.
var ErrNotRunning = errors.New("no agent is running")

// ErrOlderAgent means that the running agent is too old to know a request.
var ErrOlderAgent = errors.New("the running agent is of an older version")

// Client sends requests to a running agent, as HTTP over its unix socket.
type Client struct {
	// Socket is the path of the agent's status_socket.
	Socket string
}

// Status returns the agent's state.
func (c Client) Status(ctx context.Context) (Status, error) {
	var s Status
	err := c.call(ctx, http.MethodGet, "/v1/status", &s)
	return s, err
}

// Explain says why an address is or is not announced.
func (c Client) Explain(ctx context.Context, ip netip.Addr) (Explanation, error) {
	var x Explanation
	plain := ip.Unmap().WithZone("")
	err := c.call(ctx, http.MethodGet, "/v1/explain/"+plain.String(), &x)
	return x, err
}

// ExplainResource explains each address of a Neutron port, floating IP or router, or of an
// Octavia load balancer.
func (c Client) ExplainResource(ctx context.Context, id string) (ResourceExplanation, error) {
	var x ResourceExplanation
	err := c.call(ctx, http.MethodGet, "/v1/resources/"+url.PathEscape(id), &x)
	return x, err
}

// PlanDrain says what a drain would do, and changes nothing.
func (c Client) PlanDrain(ctx context.Context, opts DrainOptions) (DrainResult, error) {
	return c.drain(ctx, http.MethodGet, "/v1/drain", opts)
}

// DrainGateways takes the chassis out of gateway duty, unless the agent refuses. It does not
// wait for Neutron to move the routers: the caller can watch Status.Routers for that.
func (c Client) DrainGateways(ctx context.Context, opts DrainOptions) (DrainResult, error) {
	return c.drain(ctx, http.MethodPost, "/v1/drain/gateways", opts)
}

// Drain lowers the preference of the node's routes, waits, and withdraws them, unless the agent
// refuses. An older agent never refuses. PlanDrain detects such an agent, and returns ErrOlderAgent.
func (c Client) Drain(ctx context.Context, opts DrainOptions) (DrainResult, error) {
	return c.drain(ctx, http.MethodPost, "/v1/drain", opts)
}

func (c Client) drain(ctx context.Context, method, path string, opts DrainOptions) (DrainResult, error) {
	query := url.Values{
		"wait":     {opts.Wait.String()},
		"gateways": {strconv.FormatBool(opts.Gateways)},
		"force":    {strconv.FormatBool(opts.Force)},
	}
	var result DrainResult
	err := c.call(ctx, method, path+"?"+query.Encode(), &result)
	return result, err
}

// Undrain undoes Drain and DrainGateways, and returns the status once the agent has done so.
func (c Client) Undrain(ctx context.Context) (Status, error) {
	var s Status
	err := c.call(ctx, http.MethodPost, "/v1/undrain", &s)
	return s, err
}

// call sends one request on a connection of its own, and decodes the JSON answer into reply.
func (c Client) call(ctx context.Context, method, path string, reply any) error {
	// The host name is a placeholder, since dial ignores it.
	request, err := http.NewRequestWithContext(ctx, method, "http://agent"+path, nil)
	if err != nil {
		return err
	}
	transport := http.Transport{DisableKeepAlives: true, DialContext: c.dial}
	response, err := transport.RoundTrip(request)
	switch {
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w: nothing listens on %s", ErrNotRunning, c.Socket)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("only root, the agent's user and its group may open %s", c.Socket)
	case err != nil:
		return fmt.Errorf("ask the agent at %s: %w", c.Socket, err)
	}
	defer response.Body.Close()

	// An older agent knows /v1/drain only as a POST, and so answers a dry run like this.
	if response.StatusCode == http.StatusMethodNotAllowed {
		return ErrOlderAgent
	}
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
		return fmt.Errorf("the agent refused: %s", strings.TrimSpace(string(text)))
	}
	if err := json.NewDecoder(response.Body).Decode(reply); err != nil {
		return fmt.Errorf("read the answer of the agent at %s: %w", c.Socket, err)
	}
	return nil
}

func (c Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "unix", c.Socket)
}
