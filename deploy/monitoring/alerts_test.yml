# For "promtool test rules".
rule_files: [alerts.yml]
tests:
  - name: a drained node is not reported as unready
    input_series:
      - {series: 'ovn_bgp_agent_ready{instance="broken"}', values: 0x10}
      - {series: 'ovn_bgp_agent_drained{instance="broken"}', values: 0x10}
      - {series: 'ovn_bgp_agent_ready{instance="drained"}', values: 0x10}
      - {series: 'ovn_bgp_agent_drained{instance="drained"}', values: 1x10}
    alert_rule_test:
      - {alertname: OVNBGPAgentNotReady, eval_time: 4m}
      - alertname: OVNBGPAgentNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: broken, severity: warning}
            exp_annotations:
              summary: "The agent on broken is not ready. 'ovn-bgp-agent status' says why."
  - name: only prefixes that should be reachable count
    input_series:
      - {series: 'ovn_bgp_agent_prefixes{instance="a",stage="announced"}', values: 7x10}
      - {series: 'ovn_bgp_agent_prefixes{instance="a",stage="held"}', values: 2x10}
      - {series: 'ovn_bgp_agent_prefixes{instance="b",stage="drained"}', values: 9x10}
    alert_rule_test:
      - alertname: OVNBGPAgentPrefixesUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, stage: held, severity: critical}
            exp_annotations:
              summary: "2 prefixes of a are held. 'ovn-bgp-agent explain' says why."
