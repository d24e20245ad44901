# Prometheus alert rules. They expect the agents under the job "ovn-bgp-agent".
groups:
  - name: ovn-bgp-agent
    rules:
      - alert: OVNBGPAgentDown
        expr: up{job="ovn-bgp-agent"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer, so routes no longer follow OVN."
      - alert: OVNBGPAgentNotReady
        expr: ovn_bgp_agent_ready == 0 unless ovn_bgp_agent_drained == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} is not ready. 'ovn-bgp-agent status' says why."
      - alert: OVNBGPAgentNoUplinkRoute
        expr: ovn_bgp_agent_not_ready{cause="no_uplink_route"} == 1 unless ignoring (cause) ovn_bgp_agent_drained == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no route through any uplink, so its VMs cannot answer. Bring an uplink up, or restore the default route."
      - alert: OVNBGPAgentForwardingOff
        expr: ovn_bgp_agent_not_ready{cause="forwarding_off"} == 1 unless ignoring (cause) ovn_bgp_agent_drained == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not forward the packets of its VMs. 'ovn-bgp-agent status' names the sysctl to turn on."
      - alert: OVNBGPAgentPathBlocked
        expr: ovn_bgp_agent_not_ready{cause="path_blocked"} == 1 unless ignoring (cause) ovn_bgp_agent_drained == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Something on {{ $labels.instance }} keeps packets from its VMs. 'ovn-bgp-agent status' names the place and the remedy."
      - alert: OVNBGPAgentVSwitchdDown
        expr: ovn_bgp_agent_not_ready{cause="ovs_vswitchd"} == 1 unless ignoring (cause) ovn_bgp_agent_drained == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "ovs-vswitchd on {{ $labels.instance }} is dead or frozen. Restart Open vSwitch."
      - alert: OVNBGPAgentControllerDown
        expr: ovn_bgp_agent_not_ready{cause="ovn_controller"} == 1 unless ignoring (cause) ovn_bgp_agent_drained == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "ovn-controller on {{ $labels.instance }} is dead, frozen or cut off from its database. See its log, and restart it."
      - alert: OVNBGPAgentPhysnetUnmapped
        expr: ovn_bgp_agent_not_ready{cause="unmapped_physnet"} == 1 unless ignoring (cause) ovn_bgp_agent_drained == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has ports on a physical network that it does not map. Correct ovn-bridge-mappings."
      - alert: OVNBGPAgentPythonAgentRunning
        expr: ovn_bgp_agent_not_ready{cause="python_agent"} == 1 unless ignoring (cause) ovn_bgp_agent_drained == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The Python agent runs beside the agent on {{ $labels.instance }}. Stop it, and disable its service."
      - alert: OVNBGPAgentPrefixesUnreachable
        expr: ovn_bgp_agent_prefixes{stage=~"held|not-advertised"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} prefixes of {{ $labels.instance }} are {{ $labels.stage }}. 'ovn-bgp-agent explain' says why."
      - alert: OVNBGPAgentDatabaseLost
        expr: ovn_bgp_agent_database_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost {{ $labels.database }}, and its routes may be out of date. 'ovn-bgp-agent status' has the error."
      - alert: OVNBGPAgentDatabaseBehind
        expr: ovn_bgp_agent_database_lag_seconds > 5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is behind {{ $labels.database }}, so its routes follow late. Check the server's load, and the way there."
      - alert: OVNBGPAgentReloadFailed
        expr: ovn_bgp_agent_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its new configuration, and runs with the earlier one. 'ovn-bgp-agent status' says why."
      - alert: OVNBGPAgentSpeakerDown
        expr: ovn_bgp_agent_speaker_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "FRR on {{ $labels.instance }} does not answer, or does not take the agent's settings."
      - alert: OVNBGPAgentPeerDown
        expr: ovn_bgp_agent_peer_established == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The BGP session of {{ $labels.instance }} with {{ $labels.peer }} is down."
      - alert: OVNBGPAgentFastPathDown
        expr: ovn_bgp_agent_fastpath_active == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} forwards on the classic path. 'ovn-bgp-agent check' has the remedy."
      - alert: OVNBGPAgentLeftDrained
        expr: ovn_bgp_agent_drained == 1
        for: 12h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has been drained for half a day."
