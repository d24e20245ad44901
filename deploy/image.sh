#!/bin/sh
# Builds the container image as DIST/ovn-bgp-agent-image.tar, for "podman load" or
# "docker load". It needs root, and leaves the machine's own images alone.
#
# BASES=registry pulls the Containerfile's base images, and BASES=mmdebstrap makes them
# from DEBIAN_MIRROR and this machine's Go. By default it tries the first, then the second.
set -eu
cd "$(dirname "$0")/.."

dist=${DIST:-dist}
version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo unknown)}
sudo=$([ "$(id -u)" = 0 ] || echo sudo)

case ${BASES:=any} in
any | registry | mmdebstrap) ;;
*)
	echo "$0: BASES is \"$BASES\"; use registry or mmdebstrap" >&2
	exit 2
	;;
esac

need() { # PROGRAM PACKAGE...
	! command -v "$1" >/dev/null || return 0
	$sudo apt-get -qq update
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get -q install -y --no-install-recommends "$@"
}

need buildah
stage=$(mktemp -d)
trap '$sudo rm -rf --one-file-system "$stage"' EXIT

# These settings work on any file system, and without control groups.
buildah() { $sudo env BUILDAH_ISOLATION=chroot buildah --root "$stage/images" --runroot "$stage/run" --storage-driver vfs "$@"; }

default() { sed -n "s/^ARG $1=//p" deploy/Containerfile; }
pull() { buildah pull --retry 0 "$(default BASE_IMAGE)" && buildah pull --retry 0 "$(default GO_IMAGE)"; }

bootstrap() {
	need mmdebstrap debian-archive-keyring
	$sudo mmdebstrap --variant=apt --include=make --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
		--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
		--dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--customize-hook='rm -f "$1/etc/resolv.conf" "$1/etc/hostname"' \
		trixie "$stage/base.tar" "${DEBIAN_MIRROR:-http://deb.debian.org/debian}"
	base=$(buildah from scratch)
	buildah add --quiet "$base" "$stage/base.tar" /
	buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$base"
	buildah commit --quiet "$base" base
	buildah config --env PATH=/usr/local/go/bin:/usr/bin --env GOMODCACHE=/go --env GOPROXY=off "$base"
	buildah commit --quiet "$base" go
}

if [ $BASES = registry ]; then
	pull
	set --
elif [ $BASES = any ] && pull; then
	set --
else
	bootstrap
	go mod download
	set -- --build-arg BASE_IMAGE=localhost/base --build-arg GO_IMAGE=localhost/go \
		--volume "$(go env GOROOT):/usr/local/go:ro" --volume "$(go env GOMODCACHE):/go:ro"
fi

buildah build --pull-never --network host --build-arg VERSION="$version" "$@" --file deploy/Containerfile --tag ovn-bgp-agent .
buildah push --quiet ovn-bgp-agent "docker-archive:$stage/image.tar:localhost/ovn-bgp-agent:latest"
mkdir -p "$dist"
cp "$stage/image.tar" "$dist/ovn-bgp-agent-image.tar"
