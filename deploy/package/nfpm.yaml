# The .deb and the .rpm. deploy/package.sh sets the variables, and runs nFPM from the top of the tree.
name: ovn-bgp-agent
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
# Distributions ship the Python agent under the same name, with higher versions.
# The epoch makes this package the newer one.
epoch: "1"
section: net
license: Apache-2.0 AND (BSD-2-Clause OR GPL-2.0-only)
maintainer: The ovn-bgp-agent authors
description: |-
  Announces a node's OVN addresses over BGP, and forwards their traffic
  A replacement for OpenStack's Python agent of the same name. It reads the same
  configuration, and adds an eBPF fast path and an embedded BGP speaker.
suggests: [frr]

contents:
  - {src: "${STAGE}/${ARCH}/ovn-bgp-agent", dst: /usr/bin/ovn-bgp-agent, expand: true, file_info: &program {mode: 0755}}
  - {src: "${STAGE}/${ARCH}/ovn-bgp-agent-bench", dst: /usr/bin/ovn-bgp-agent-bench, expand: true, file_info: *program}
  - {src: deploy/ovn-bgp-agent.service, dst: /usr/lib/systemd/system/ovn-bgp-agent.service, file_info: &text {mode: 0644}}
  - {src: "${STAGE}/man.gz", dst: /usr/share/man/man8/ovn-bgp-agent.8.gz, expand: true, file_info: *text}
  - {src: "${STAGE}/bash", dst: /usr/share/bash-completion/completions/ovn-bgp-agent, expand: true, file_info: *text}
  - {src: "${STAGE}/fish", dst: /usr/share/fish/vendor_completions.d/ovn-bgp-agent.fish, expand: true, file_info: *text}
  - {src: "${STAGE}/zsh", dst: /usr/share/zsh/vendor-completions/_ovn-bgp-agent, expand: true, file_info: *text, packager: deb}
  - {src: "${STAGE}/zsh", dst: /usr/share/zsh/site-functions/_ovn-bgp-agent, expand: true, file_info: *text, packager: rpm}
  - {src: docs/*.md, dst: /usr/share/doc/ovn-bgp-agent/, file_info: *text}
  - {src: LICENSE, dst: /usr/share/doc/ovn-bgp-agent/copyright, file_info: *text}
  - {src: bpf/LICENSE, dst: /usr/share/doc/ovn-bgp-agent/copyright.bpf, file_info: *text}
  - {src: deploy/bgp-agent.conf, dst: /usr/share/ovn-bgp-agent/bgp-agent.conf, file_info: *text}
  - {src: deploy/package/restart.sh, dst: /usr/share/ovn-bgp-agent/restart.sh, file_info: *program}
  - {src: CHANGELOG.md, dst: /usr/share/doc/ovn-bgp-agent/, file_info: *text}
  - {dst: /etc/ovn-bgp-agent, type: dir}
  # The agent writes rt_tables here. Debian 13 lacks the directory, and the service's
  # sandbox does not let the agent create it.
  - {dst: /etc/iproute2, type: dir}
  # Only the .rpm ships the configuration file. dpkg would stop an upgrade to ask about a
  # changed conffile, so the .deb's postinst copies the sample if there is no file.
  - {src: deploy/bgp-agent.conf, dst: /etc/ovn-bgp-agent/bgp-agent.conf, type: config|noreplace, file_info: {mode: 0640}, packager: rpm}

overrides:
  deb:
    depends: [openvswitch-common]
    scripts:
      preinstall: deploy/package/deb-preinst.sh
      postinstall: deploy/package/deb-postinst.sh
      preremove: deploy/package/prerm.sh
      postremove: deploy/package/deb-postrm.sh
  rpm:
    depends: [/usr/bin/ovs-ofctl]
    scripts:
      preremove: deploy/package/prerm.sh

rpm:
  buildhost: localhost
  scripts:
    posttrans: deploy/package/rpm-posttrans.sh
