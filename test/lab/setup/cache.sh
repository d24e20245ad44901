# Builds one item of the lab's cache. Runs as root.
#
#   cache.sh KIND DESTINATION [ARGUMENT...]
#
# The item appears under its name only when complete, and one build runs at a
# time, so runs that start together wait for each other and then share it.
set -eu
kind=$1 dest=$2
shift 2
PATH=$PATH:/usr/sbin:/sbin
export DEBIAN_FRONTEND=noninteractive
umask 022

mirror=${LAB_MIRROR:-http://deb.debian.org/debian}
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

say() { echo "lab: $*" >&2; }

install_packages() {
	command -v apt-get >/dev/null || {
		say "cannot install $*: this is not Debian or Ubuntu; install them by hand"
		exit 1
	}
	say "installing $*"
	apt-get -qq update || say "apt-get update failed; trying the package lists as they are"
	apt-get -q install -y --no-install-recommends "$@"
}

bootstrap() {
	{ command -v mmdebstrap >/dev/null && [ -e $keyring ]; } ||
		install_packages mmdebstrap debian-archive-keyring
	mmdebstrap --keyring=$keyring "$@" "$mirror"
}

# root PACKAGE,...: the Debian 13 file system in which everything runs.
build_root() {
	say "building the Debian 13 root file system in $dest (once, about 3 minutes)"
	# The guest boots from an initramfs of ours, so Debian's is not built.
	bootstrap --variant=apt --include="$1" \
		--dpkgopt=force-unsafe-io \
		--dpkgopt='path-exclude=/usr/share/doc/*' \
		--dpkgopt='path-exclude=/usr/share/man/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--essential-hook='chroot "$1" dpkg-divert --quiet --local --rename --add /usr/sbin/update-initramfs' \
		--essential-hook='ln -s /bin/true "$1/usr/sbin/update-initramfs"' \
		trixie "$new"
	# With a resolver that cannot be reached, each sudo waits 20 s.
	rm -f "$new/etc/resolv.conf"
	mkdir -p "$new/etc/iproute2" "$new/etc/ovn-bgp-agent"
}

mkdir -p "$(dirname "$dest")"
exec 9>>"$(dirname "$dest")/build.lock"
flock -n 9 || {
	say "waiting for another run to finish filling the cache"
	flock 9
}
[ ! -e "$dest" ] || exit 0
new=$dest.new
rm -rf --one-file-system "$new"
"build_$kind" "$@" >&2
mv "$new" "$dest"
