# An example for nodes that run Open vSwitch and FRR. Set the image, the
# database and the node label to your own.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ovn-bgp-agent
data:
  bgp-agent.conf: |
    [DEFAULT]
    driver = nb_ovn_bgp_driver
    ovsdb_connection = unix:/run/openvswitch/db.sock
    bgp_AS = 64999
    metrics_address = 127.0.0.1:9476

    [ovn]
    ovn_nb_connection = tcp:192.0.2.10:6641
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ovn-bgp-agent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ovn-bgp-agent}
  updateStrategy:
    # Two agents on a node would undo each other's work.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ovn-bgp-agent}
    spec:
      nodeSelector: {openvswitch: enabled}
      hostNetwork: true
      # This lets the agent find the Python agent, and tell a busy daemon from a frozen one.
      hostPID: true
      dnsPolicy: ClusterFirstWithHostNet
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      containers:
        - name: agent
          image: ovn-bgp-agent:devel
          # Otherwise /proc/sys is read-only. The agent drops the capabilities
          # that it does not need.
          securityContext: {privileged: true}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 9476, path: /healthz}
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9476, path: /readyz}
          volumeMounts:
            - {name: config, mountPath: /etc/ovn-bgp-agent, readOnly: true}
            - {name: openvswitch, mountPath: /run/openvswitch}
            - {name: ovn, mountPath: /run/ovn}
            - {name: frr, mountPath: /run/frr}
            - {name: iproute2, mountPath: /etc/iproute2}
            - {name: sysctl, mountPath: /etc/sysctl.d, readOnly: true}
      volumes:
        - {name: config, configMap: {name: ovn-bgp-agent}}
        - {name: openvswitch, hostPath: {path: /run/openvswitch, type: Directory}}
        - {name: ovn, hostPath: {path: /run/ovn, type: DirectoryOrCreate}}
        - {name: frr, hostPath: {path: /run/frr, type: DirectoryOrCreate}}
        - {name: iproute2, hostPath: {path: /etc/iproute2, type: DirectoryOrCreate}}
        - {name: sysctl, hostPath: {path: /etc/sysctl.d, type: DirectoryOrCreate}}
