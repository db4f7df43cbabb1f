"""Becomes a command that has a network of its own, with only loopback in it: `confine.py COMMAND [ARGUMENT...]`.

Beam's servers listen on every interface and have no setting against that. In there, loopback is every interface.
"""

import ctypes
import errno
import fcntl
import os
import signal
import socket
import struct
import sys
from pathlib import Path
from typing import NoReturn

# From Linux's headers. `os` has the first two, and `unshare` itself, only from Python 3.12.
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_INTERFACE_REQUEST = "16sH22x"  # a name, and flags


def enter_own_network() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        _unshare(_CLONE_NEWNET)  # tried first, since a user namespace would cost root its access to others' files
    except PermissionError:
        _unshare(_CLONE_NEWUSER | _CLONE_NEWNET)
        # The same ids as outside, so that files have their usual owner and the command has no privilege.
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack(_INTERFACE_REQUEST, b"lo", _IFF_UP))


def _unshare(kinds: int) -> None:
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "only Linux has them")
    if ctypes.CDLL(None, use_errno=True).unshare(kinds):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def main(*command: str) -> NoReturn:
    try:
        enter_own_network()
    except OSError as error:
        print(
            f"flink.sh: This run cannot be confined to loopback, since no network namespace can be made here "
            f"({error.strerror}). Beam's servers would take jobs from anyone who can reach this machine. Allow user "
            "namespaces, or set OPEN_PORTS=1 to run all the same, behind a firewall.",
            file=sys.stderr,
        )
        sys.exit(2)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
