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
          summary: "{{ $labels.instance }} has lost {{ $labels.database }}, and holds its routes as they were."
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
