# The first process of a run's namespaces: it makes a throwaway copy of the
# root file system the root, and runs a program there.
#
#   enter.sh ROOT[:LAYER...] PROGRAM AGENT SHARED WORKDIR [ARGUMENT...]
#
# The shell stays as the reaper of orphans. When it exits, the kernel kills
# whatever is left in the namespaces.
set -eu
root=$1 program=$2 agent=$3 shared=$4 workdir=$5
shift 5
PATH=$PATH:/usr/sbin:/sbin

scratch=${root%%:*}/mnt
new=$scratch/root
mount -t tmpfs lab "$scratch"
mkdir "$scratch/upper" "$scratch/work" "$new"
mount -t overlay -o "lowerdir=$root,upperdir=$scratch/upper,workdir=$scratch/work" lab "$new"

mkdir "$new/lab"
for dir in lab run tmp; do
	mount -t tmpfs lab "$new/$dir"
done
mount -t proc proc "$new/proc"
mount -t sysfs sysfs "$new/sys"
mount --rbind /dev "$new/dev"
if [ "$shared" != / ]; then
	mkdir -p "$new$shared"
	mount --bind "$shared" "$new$shared"
fi

lend() {
	: >"$new$2"
	mount --bind "$1" "$new$2"
}
inner=/lab/${program##*/}
lend "$program" "$inner"
[ -z "$agent" ] || lend "$agent" /usr/local/bin/ovn-bgp-agent

# Hosts are entered with setns, which undoes a chroot but not a pivot_root.
cd "$new"
pivot_root . mnt
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/usr/lib/frr HOME=/root TMPDIR=/tmp LC_ALL=C.UTF-8
hash -r
umount --lazy /mnt
ip link set lo up
cd "$workdir"
"$inner" "$@" || exit
