# shellcheck shell=sh
field other-runtime; grep -hsx -e dockerd -e crio /proc/[0-9]*/comm
field unit; systemctl show -p FragmentPath containerd.service
grep -qsx containerd /proc/[0-9]*/comm && [ -S "$SOCKET" ] || exit 0
field running
! grep -qs '^containerd-shim' /proc/[0-9]*/comm || field busy
# Call the CRI's Status over gRPC, with verbose set. The reply shows the settings that containerd
# really runs with, whatever its files say.
field status
printf '\0\0\0\0\2\10\1' | cri RuntimeService/Status -m 10 -o - && exit 0
field dump; PATH=$BIN_DIR:$PATH containerd config dump
true
