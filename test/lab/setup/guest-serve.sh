# Runs the jobs that appear in the spool, one at a time, until the guest is
# killed. A job is a directory NAME.job with a script "run". Its output and
# then its exit status go to files beside the script.
set -e
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/usr/lib/frr HOME=/root LC_ALL=C.UTF-8
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mkdir /lab /dev/shm /dev/pts
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
for dir in /lab /run /tmp /dev/shm; do
	mount -t tmpfs lab $dir
done
shared=$(cat /spool/shared)
if [ "$shared" != / ]; then
	mkdir -p "$shared"
	mount -t 9p -o trans=virtio,msize=512000 shared "$shared"
fi
# On arm64 this kernel attaches the flow cache's probes only as perf events, and
# Debian's default allows those only with CAP_SYS_ADMIN, which the agent drops.
[ "$(uname -m)" != aarch64 ] || echo 2 >/proc/sys/kernel/perf_event_paranoid
# OVS asks for its module by a name that does not load it.
/usr/sbin/modprobe -a openvswitch veth tun
# The kernel patches itself when the first socket asks for timestamps, as ping's
# does, and when the last is closed. Another emulated CPU can crash on that, so
# one such socket stays open. The shell's built-in ping does not ask for them.
ip link set lo up
[ "$(nproc)" = 1 ] || /usr/bin/ping -q -i 1000 127.0.0.1 >/dev/null &
# A job finds the guest's NICs in this network namespace.
: >/run/guest-netns
mount --bind /proc/self/ns/net /run/guest-netns
: >/spool/ready

while :; do
	for job in /spool/*.job; do
		[ -e "$job/run" ] && [ ! -e "$job/status" ] || continue
		status=0
		/usr/bin/unshare --net --mount --pid --uts --ipc --fork --mount-proc \
			/bin/sh "$job/run" "$job" </dev/null >>"$job/stdout" 2>>"$job/stderr" || status=$?
		echo $status >"$job/status.new"
		mv "$job/status.new" "$job/status"
	done
	sleep 0.3
done
