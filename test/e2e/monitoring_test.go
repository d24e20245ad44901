//go:build lab

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

const (
	monitoringAddress = "127.0.0.1:9476"
	monitoringFiles   = "../../deploy/monitoring/"
)

// expectPage waits until a page has the status code and all of the words.
func (s *site) expectPage(path string, code int, words ...string) (body string) {
	s.t.Helper()
	dial := func(_ context.Context, network, address string) (conn net.Conn, err error) {
		s.node.Do(func() { conn, err = net.Dial(network, address) })
		return conn, err
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial}}
	s.Eventually(fmt.Sprintf("%s gives %d and %q", path, code, words), func() error {
		response, err := client.Get("http://" + monitoringAddress + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if body = string(text); err == nil && (response.StatusCode != code || !containsAll(body, words)) {
			err = fmt.Errorf("%s:\n%s", response.Status, body)
		}
		return err
	})
	return body
}

func TestMetricsAndProbesFollowTheAgent(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	s.start(lab.AgentSpec{})
	if listening := s.node.Run("ss", "-Hltp"); strings.Contains(listening, "ovn-bgp-agent") {
		t.Errorf("without an address, the agent listens:\n%s", listening)
	}
	s.agent.Stop()

	heard := listenAsSystemd(s, "/run/notify.sock")
	s.start(lab.AgentSpec{
		Config: "metrics_address = " + monitoringAddress,
		Env:    []string{"NOTIFY_SOCKET=/run/notify.sock", "WATCHDOG_USEC=300000"},
	})
	s.waitMode(state.ModeEBPF)
	s.expectPage("/readyz", http.StatusOK)
	metrics := s.expectPage("/metrics", http.StatusOK, "ovn_bgp_agent_ready 1", `ovn_bgp_agent_prefixes{stage="announced"} 2`,
		`ovn_bgp_agent_peer_established{peer="leaf4"} 1`, "ovn_bgp_agent_fastpath_active 1")
	checkMonitoringFiles(s, metrics)

	s.NB.Stop()
	s.expectPage("/readyz", http.StatusServiceUnavailable, "OVN_Northbound is not connected")
	s.expectPage("/metrics", http.StatusOK, "ovn_bgp_agent_ready 0", `ovn_bgp_agent_database_connected{database="OVN_Northbound"} 0`)
	s.expectPage("/healthz", http.StatusOK)
	s.Until("systemd has heard all", func() bool {
		return containsAll(heard(), []string{"READY=1", "WATCHDOG=1", "STATUS=ready, 2 exposed", "STATUS=not ready"})
	})
}

func listenAsSystemd(s *site, path string) (heard func() string) {
	var conn net.PacketConn
	var err error
	if s.node.Do(func() { conn, err = net.ListenPacket("unixgram", path) }); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	var mu sync.Mutex
	var all strings.Builder
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, _, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			mu.Lock()
			fmt.Fprintf(&all, "%s\n", buffer[:n])
			mu.Unlock()
		}
	}()
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return all.String()
	}
}

// checkMonitoringFiles holds the alerts, the dashboard and the manual against a real scrape.
func checkMonitoringFiles(s *site, metrics string) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			s.t.Fatal(err)
		}
		return string(text)
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(monitoringFiles+"dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		s.t.Fatalf("the dashboard has no panels: %v", err)
	}
	queries := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			queries += fmt.Sprintf("  - {record: panel%d:target%d, expr: %q}\n", i, j, target.Expr)
		}
	}
	alerts := read(monitoringFiles + "alerts.yml")
	for name, text := range map[string]string{
		"metrics": metrics, "queries.yml": queries, "alerts.yml": alerts, "alerts_test.yml": read(monitoringFiles + "alerts_test.yml"),
	} {
		s.node.WriteFile("/run/monitoring/"+name, text)
	}
	s.node.Sh(`cd /run/monitoring; promtool check metrics <metrics; promtool check rules alerts.yml queries.yml; promtool test rules alerts_test.yml`)

	for _, name := range regexp.MustCompile(`\b(ovn_bgp_agent|process)_\w+`).FindAllString(alerts+queries, -1) {
		if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(metrics) {
			s.t.Errorf("%s is used, and the agent has no such metric", name)
		}
	}
	manual := read("../../docs/operations.md")
	for _, match := range regexp.MustCompile(`# TYPE ovn_bgp_agent_(\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			s.t.Errorf("the manual lacks the metric %s", match[1])
		}
	}
}
