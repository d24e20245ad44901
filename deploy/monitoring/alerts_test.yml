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
  - name: each cause on the host has its alert, unless the node is drained
    input_series:
      - {series: 'ovn_bgp_agent_drained{instance="a"}', values: 0x10}
      - {series: 'ovn_bgp_agent_drained{instance="drained"}', values: 1x10}
      - {series: 'ovn_bgp_agent_not_ready{instance="drained",cause="ovn_controller"}', values: 1x10}
      - {series: 'ovn_bgp_agent_not_ready{instance="well",cause="ovn_controller"}', values: 0x10}
      - {series: 'ovn_bgp_agent_not_ready{instance="a",cause="no_uplink_route"}', values: 1x10}
      - {series: 'ovn_bgp_agent_not_ready{instance="a",cause="forwarding_off"}', values: 1x10}
      - {series: 'ovn_bgp_agent_not_ready{instance="a",cause="path_blocked"}', values: 1x10}
      - {series: 'ovn_bgp_agent_not_ready{instance="a",cause="ovs_vswitchd"}', values: 1x10}
      - {series: 'ovn_bgp_agent_not_ready{instance="a",cause="ovn_controller"}', values: 1x10}
      - {series: 'ovn_bgp_agent_not_ready{instance="a",cause="unmapped_physnet"}', values: 1x10}
      - {series: 'ovn_bgp_agent_not_ready{instance="a",cause="python_agent"}', values: 1x10}
    alert_rule_test:
      - alertname: OVNBGPAgentNoUplinkRoute
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, cause: no_uplink_route, severity: critical}
            exp_annotations:
              summary: "a has no route through any uplink, so its VMs cannot answer. Bring an uplink up, or restore the default route."
      - alertname: OVNBGPAgentForwardingOff
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, cause: forwarding_off, severity: critical}
            exp_annotations:
              summary: "a does not forward the packets of its VMs. 'ovn-bgp-agent status' names the sysctl to turn on."
      - alertname: OVNBGPAgentPathBlocked
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, cause: path_blocked, severity: critical}
            exp_annotations:
              summary: "Something on a keeps packets from its VMs. 'ovn-bgp-agent status' names the place and the remedy."
      - alertname: OVNBGPAgentVSwitchdDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, cause: ovs_vswitchd, severity: critical}
            exp_annotations:
              summary: "ovs-vswitchd on a is dead or frozen. Restart Open vSwitch."
      - alertname: OVNBGPAgentControllerDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, cause: ovn_controller, severity: critical}
            exp_annotations:
              summary: "ovn-controller on a is dead, frozen or cut off from its database. See its log, and restart it."
      - alertname: OVNBGPAgentPhysnetUnmapped
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, cause: unmapped_physnet, severity: critical}
            exp_annotations:
              summary: "a has ports on a physical network that it does not map. Correct ovn-bridge-mappings."
      - alertname: OVNBGPAgentPythonAgentRunning
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, cause: python_agent, severity: critical}
            exp_annotations:
              summary: "The Python agent runs beside the agent on a. Stop it, and disable its service."
  - name: a lasting lag and a failed reload
    input_series:
      - {series: 'ovn_bgp_agent_database_lag_seconds{instance="a",database="OVN_Northbound"}', values: 6x10}
      - {series: 'ovn_bgp_agent_database_lag_seconds{instance="b",database="OVN_Northbound"}', values: 1x10}
      - {series: 'ovn_bgp_agent_reload_failed{instance="a"}', values: 1x10}
    alert_rule_test:
      - alertname: OVNBGPAgentDatabaseBehind
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, database: OVN_Northbound, severity: warning}
            exp_annotations:
              summary: "a is behind OVN_Northbound, so its routes follow late. Check the server's load, and the way there."
      - alertname: OVNBGPAgentReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a has refused its new configuration, and runs with the earlier one. 'ovn-bgp-agent status' says why."
