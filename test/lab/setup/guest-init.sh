#!/busybox sh
# The guest's first process. It mounts the disk, the kernel's modules and the
# spool that it shares with the machine, and hands over to guest-serve.sh.
set -e
for module in /modules/*; do
	/busybox insmod "$module" || : # Some are for processors that this is not.
done
/busybox mkdir -p /dev /new
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 -o noatime /dev/vda /new
/busybox mkdir /new/spool
/busybox mount -t 9p -o trans=virtio,msize=512000 spool /new/spool
/busybox mount -t 9p -o trans=virtio,msize=512000,ro,cache=loose modules /new/usr/lib/modules
/busybox mount --move /dev /new/dev
exec /busybox switch_root /new /usr/bin/busybox sh /spool/serve.sh
