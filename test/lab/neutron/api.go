package neutron

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"time"

	"ovn-bgp-agent/test/lab"
)

// Attrs are the attributes of a resource, by their names in Neutron's API.
type Attrs map[string]any

// with returns a copy in which later attributes replace earlier ones.
func (a Attrs) with(more ...Attrs) Attrs {
	all := maps.Clone(a)
	for _, m := range more {
		maps.Copy(all, m)
	}
	return all
}

func (c *Cloud) dial(_ context.Context, network, address string) (conn net.Conn, err error) {
	c.Controller.Do(func() { conn, err = net.Dial(network, address) })
	return conn, err
}

// request sends body and decodes into reply, both as JSON. Either may be nil.
func (c *Cloud) request(method, url string, body, reply any) error {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lab.Scale(time.Minute))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, &content)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	c.caller.sign(request)
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, url, response.Status, text)
	case reply != nil:
		return json.Unmarshal(text, reply)
	}
	return nil
}

// call makes a request of Neutron that must succeed.
func (c *Cloud) call(method, path string, body, reply any) {
	c.t.Helper()
	c.must(c.request(method, neutronURL+path, body, reply))
}

// create posts a resource, which the API wraps in an object under its kind.
func create[T any](c *Cloud, path, kind string, attrs Attrs) T {
	c.t.Helper()
	var reply map[string]T
	c.call(http.MethodPost, path, Attrs{kind: attrs.with(Attrs{"project_id": c.caller.project})}, &reply)
	return reply[kind]
}

func list[T any](c *Cloud, path, kinds string) []T {
	c.t.Helper()
	var reply map[string][]T
	c.call(http.MethodGet, path, nil, &reply)
	return reply[kinds]
}

// A Resource is anything that Neutron has an ID for.
type Resource struct {
	ID string

	cloud      *Cloud
	path, kind string
}

func (c *Cloud) resource(path, kind, id string) Resource {
	return Resource{ID: id, cloud: c, path: path + "/" + id, kind: kind}
}

// Update changes attributes of the resource.
func (r Resource) Update(attrs Attrs) {
	r.cloud.t.Helper()
	r.cloud.call(http.MethodPut, r.path, Attrs{r.kind: attrs}, nil)
}

// SetEnabled sets admin_state_up.
func (r Resource) SetEnabled(enabled bool) {
	r.cloud.t.Helper()
	r.Update(Attrs{"admin_state_up": enabled})
}

// Delete removes the resource.
func (r Resource) Delete() {
	r.cloud.t.Helper()
	r.cloud.call(http.MethodDelete, r.path, nil, nil)
}
