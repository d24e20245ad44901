#!/bin/sh
# Builds a .deb and an .rpm for each architecture given, by default amd64 and
# arm64. DIST is where they go, and VERSION is what they call themselves.
set -eu
cd "$(dirname "$0")/.."
export CGO_ENABLED=0

# Like the linter, nFPM keeps its many dependencies out of go.mod.
nfpm_version=v2.48.0
tools=${TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/ovn-bgp-agent}
nfpm=$tools/nfpm-$nfpm_version/nfpm
dist=${DIST:-dist}
version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo unknown)}

[ $# -gt 0 ] || set -- amd64 arm64
for arch; do
	case $arch in
	amd64 | arm64) ;;
	*)
		echo "$0: there is no package for \"$arch\"; use amd64 or arm64" >&2
		exit 2
		;;
	esac
done

# A package's version starts with a digit, has no hyphen, and must grow.
case $version in
v[0-9]*.* | [0-9]*.*) PACKAGE_VERSION=${version#v} ;;
*) PACKAGE_VERSION=0-$(git rev-list --count HEAD 2>/dev/null || echo 0)-$version ;;
esac
PACKAGE_VERSION=$(echo "$PACKAGE_VERSION" | sed 's/-\(alpha\|beta\|rc\)/~\1/; s/-/+/; s/-/./g')

STAGE=$(mktemp -d)
trap 'rm -rf "$STAGE"' EXIT
export PACKAGE_VERSION STAGE

[ -x "$nfpm" ] || GOBIN=${nfpm%/*} go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$nfpm_version

build() { # ARCHITECTURE PACKAGE NAME
	[ -e "$STAGE/$1/$3" ] || GOOS=linux GOARCH=$1 go build -ldflags "-s -w -X main.version=$version" -o "$STAGE/$1/$3" "$2"
}

host=$(go env GOHOSTARCH)
build "$host" ./cmd/ovn-bgp-agent ovn-bgp-agent
"$STAGE/$host/ovn-bgp-agent" man >"$STAGE/man"
gzip -9n "$STAGE/man"
for shell in bash zsh fish; do
	"$STAGE/$host/ovn-bgp-agent" completion $shell >"$STAGE/$shell"
done

mkdir -p "$dist"
for arch; do
	build "$arch" ./cmd/ovn-bgp-agent ovn-bgp-agent
	build "$arch" ./bench ovn-bgp-agent-bench
	for format in deb rpm; do
		ARCH=$arch "$nfpm" package --config deploy/package/nfpm.yaml --packager $format --target "$dist"
	done
done
