# Builds one item of the lab's cache. Runs as root.
#
#   cache.sh KIND DESTINATION [ARGUMENT...]
#   cache.sh package NAME            installs a package on the machine instead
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

# root PACKAGE,... SCRIPT [SUITE]: the Debian file system in which everything runs.
# The script runs in it last, without a network.
build_root() {
	suite=${3:-trixie}
	say "building the root file system of Debian $suite in $dest (once, about 5 minutes)"
	# The guest boots from an initramfs of ours, so Debian's is not built.
	# The index of sid expires within a week, also on a mirror that is a snapshot.
	bootstrap --variant=apt --include="$1" \
		--dpkgopt=force-unsafe-io \
		--dpkgopt='path-exclude=/usr/share/doc/*' \
		--dpkgopt='path-exclude=/usr/share/man/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--essential-hook='chroot "$1" dpkg-divert --quiet --local --rename --add /usr/sbin/update-initramfs' \
		--essential-hook='ln -s /bin/true "$1/usr/sbin/update-initramfs"' \
		--aptopt='Acquire::Check-Valid-Until "false"' \
		"$suite" "$new"
	unshare --net --mount --pid --fork sh -ec \
		'mount --rbind /dev "$1/dev"; mount -t proc proc "$1/proc"; chroot "$1" sh -c "$2"' - "$new" "$2"
	# With a resolver that cannot be reached, each sudo waits 20 s.
	rm -f "$new/etc/resolv.conf"
	mkdir -p "$new/etc/iproute2" "$new/etc/ovn-bgp-agent" "$new/var/lib/frr"
	# Each host has an empty /etc/iproute2, which is where Debian 12 keeps its defaults.
	[ -e "$new/usr/share/iproute2" ] || cp -r "$new/etc/iproute2" "$new/usr/share"
}

# extract SUITE ARCHITECTURE PACKAGE,... DIRECTORY: their files, and those of what they
# depend on. Nothing of theirs is run.
extract() {
	bootstrap --variant=extract --architectures="$2" --include="$3" --aptopt='Acquire::Check-Valid-Until "false"' "$1" "$4"
}

# layer SUITE PACKAGE,... [PROGRAM...]: files that show where the root file system
# has none. The programs take the place of the root's own on the PATH.
build_layer() {
	say "fetching $2 from Debian $1"
	extract "$1" "$(dpkg --print-architecture)" "$2" "$new"
	shift 2
	mkdir -p "$new/usr/local/bin"
	# Debian 11 puts these in place by update-alternatives.
	find "$new/usr/lib" -path '*/openvswitch-*' -name '*.so.*' -exec cp {} "$(dirname "$new"/usr/lib/*/gconv)" \;
	for program; do
		find "$new/usr" -type f -perm -u+x -name "$program" ! -path '*/local/*' -exec cp {} "$new/usr/local/bin" \;
	done
}

# foreign ARCHITECTURE PACKAGE,...: a root file system whose programs cannot run here.
# So this does by hand what the lab needs of the packages' scripts.
build_foreign() {
	say "building the $1 root file system in $dest"
	extract trixie "$1" "$2" "$new"
	cd "$new"
	printf '%s\n' root:x:0:0::/root:/bin/sh frr:x:100:100::/:/bin/false >etc/passwd
	printf '%s\n' root:x:0: frr:x:100: frrvty:x:101:frr >etc/group
	: >etc/hosts
	rm -rf var/run && ln -s /run var/run
	printf '%s sufficient pam_permit.so\n' auth account | tee etc/pam.d/frr >etc/pam.d/other
	mkdir -p etc/iproute2 etc/ovn-bgp-agent etc/openvswitch var/lib/frr usr/local/bin
	ln -s /usr/lib/openvswitch-switch/ovs-vswitchd usr/sbin/ovs-vswitchd
}

# disk ROOT: the same tree as the guest's disk.
build_disk() {
	say "building the guest's disk"
	command -v mkfs.ext4 >/dev/null || install_packages e2fsprogs
	mkfs.ext4 -q -O ^has_journal -d "$1" "$new" 4G
}

# kernel SOURCE INIT ROOT: a kernel, its modules, and an initramfs that runs
# the script INIT. SOURCE is a Debian release, or "root" for the root's kernel.
build_kernel() {
	source=$1 init=$2 root=$3
	say "preparing the guest's kernel"
	{ command -v depmod && command -v xz && command -v cpio; } >/dev/null || install_packages kmod xz-utils cpio
	mkdir -p "$new/lib" "$new/initramfs/modules"
	if [ "$source" = root ]; then
		cp "$root"/boot/vmlinuz-* "$new/vmlinuz"
		cp -al "$root/usr/lib/modules" "$new/lib"
	else
		extract "$source" amd64 linux-image-amd64 "$new/extracted"
		find "$new/extracted" -type f -name 'vmlinuz*' -exec mv {} "$new/vmlinuz" \;
		find "$new/extracted" -maxdepth 3 -type d -path '*/lib/modules' -prune -exec mv {} "$new/lib" \;
		rm -rf --one-file-system "$new/extracted"
	fi
	version=$(ls "$new/lib/modules")
	depmod -b "$new" "$version"

	# Numbered, so that the script loads them in the order of their dependencies.
	n=100
	for module in $(modprobe -C /dev/null -d "$new" -S "$version" --show-depends -a virtio_pci virtio_blk crc32c_generic ext4 9pnet_virtio 9p |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
		n=$((n + 1))
		xz -dcf "$module" >"$new/initramfs/modules/$n.ko"
	done
	cp "$root/usr/bin/busybox" "$new/initramfs"
	printf %s "$init" >"$new/initramfs/init"
	chmod +x "$new/initramfs/init"
	(cd "$new/initramfs" && find . | cpio --quiet -o -H newc >../initrd)
	rm -r "$new/initramfs"
}

if [ "$kind" = package ]; then
	install_packages "$dest"
	exit
fi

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
