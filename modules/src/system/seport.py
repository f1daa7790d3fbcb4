"""Takes TYPE PROTOCOL FLAGS PORT..., and prints each port that is not as wanted. SELinux has only this interface.

FLAGS has the words of `seport.rs` with commas between them. This runs under any Python 3 that has the bindings.
"""

import sys

import selinux  # type: ignore[import-not-found]
import seobject  # type: ignore[import-not-found]

label, protocol = sys.argv[1:3]
flags = sys.argv[3].split(",")
if "any_state" not in flags and not selinux.is_selinux_enabled():
    sys.exit("SELinux is disabled on this host.")
policy = seobject.portRecords("")
policy.set_reload("reload" in flags)
labelled = policy.get_all_by_type(locallist="local" in flags).get((label, protocol), [])
for port in sys.argv[4:]:
    if (port in labelled) == ("present" in flags):
        continue
    print(port)
    if "apply" not in flags:
        continue
    bounds = [int(number) for number in port.split("-")]
    if "present" not in flags:
        policy.delete(port, protocol)
    elif (bounds[0], bounds[-1], protocol) in policy.get_all():
        policy.modify(port, protocol, "s0", label)
    else:
        policy.add(port, protocol, "s0", label)
