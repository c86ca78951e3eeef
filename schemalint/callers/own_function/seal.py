"""Keeps a worker from sending anything, until the user has agreed to spend.

No list of APIs or HTTP libraries could be complete, so the seal is on connections. On Linux a
seccomp filter has the kernel hold each one, from Python, native code and child processes alike,
until the run has seen its address. Elsewhere an audit hook stops Python's own connections, and
whatever could connect behind its back. Only a database nearby may be reached.

This guards against accidents. It is no sandbox for code that tries to get out.
"""

import ctypes
import errno
import ipaddress
import os
import platform
import re
import select
import socket
import struct
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from traceback import walk_stack
from typing import Any, NamedTuple

# PostgreSQL and its pooler, MySQL, SQL Server, Oracle, Redis, Memcached, MongoDB, Cassandra, Neo4j.
_DATABASE_PORTS = (5432, 5433, 6432, 3306, 1433, 1521, 6379, 11211, 27017, 9042, 7687)
_DATABASE = "postgres|pgsql|mysql|mariadb|mssql|oracle|redis|valkey|memcache|mongo|cassandra|neo4j"
_PORT_IN_SETTING = re.compile(
    rf"(?:\b(?:{_DATABASE})[\w+]*://[^/\s]*:|^(?:\w+_)?(?:{_DATABASE}|pg|db|database)\w*port=)"
    r"(\d+)(?![^/\s]*@)",
    re.I,
)
_SYSTEM_SOCKET = re.compile(r"/(nscd|systemd|sss|avahi-daemon|pymp-\w+)/|^/dev/log$|^\0listener-")
_NAME_LOOKUP_PORTS = (0, 53)  # the C library also connects to port 0, to sort addresses

STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn")
_NATIVE_CLIENTS = ("grpc", "pycurl", "curl_cffi", "primp", "pyreqwest", "rnet", "uvloop", "zmq")


class Syscalls(NamedTuple):
    """The kernel's numbers on one kind of processor."""

    architecture: int
    seccomp: int
    connect: int
    sendto: int


SYSCALLS = {
    "x86_64": Syscalls(0xC000003E, 317, 42, 44),
    "aarch64": Syscalls(0xC00000B7, 277, 203, 206),
}
# These are from linux/prctl.h, linux/filter.h and linux/seccomp.h.
_IO_URING_SETUP, _NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER, _CONTINUE = 425, 38, 1, 8, 1
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_RECEIVE, _ANSWER = 0xC0502100, 0xC0182101
_NOTIFICATION, _DECISION = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


@dataclass(frozen=True)
class Seal:
    database_ports: frozenset[int]
    syscalls: Syscalls | None

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> "Seal":
        syscalls = SYSCALLS.get(platform.machine()) if sys.platform == "linux" else None
        return cls(database_ports(environment), syscalls)

    def objection(self, address: Any) -> str | None:
        """The address in words, if it may not be reached. It is a path, or a host and a port."""
        if isinstance(address, str | bytes):
            path = os.fsdecode(address)
            is_harmless = _SYSTEM_SOCKET.search(path) or re.search(_DATABASE, path, re.I)
            return None if is_harmless else path.replace("\0", "@")
        host, port = address[:2]
        if port in _NAME_LOOKUP_PORTS or (port in self.database_ports and _is_nearby(host)):
            return None
        return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"

    def close_in_kernel(self) -> int | None:
        """Seal this thread and all that it starts. Returns the descriptor that `supervise` takes.

        It is None where the kernel can't, as under gVisor.
        """
        if (calls := self.syscalls) is None:
            return None
        program = [
            (_LOAD, 0, 0, 4),  # the architecture
            (_JUMP_IF_EQUAL, 0, 8, calls.architecture),
            (_LOAD, 0, 0, 0),  # the system call
            (_JUMP_IF_EQUAL, 6, 0, _IO_URING_SETUP),  # a ring would connect with no system call
            (_JUMP_IF_EQUAL, 3, 0, calls.connect),
            (_JUMP_IF_EQUAL, 0, 3, calls.sendto),
            (_LOAD, 0, 0, 56),  # the length of its address, which is 0 on a connected socket
            (_JUMP_IF_EQUAL, 1, 0, 0),
            (_RETURN, 0, 0, _NOTIFY),
            (_RETURN, 0, 0, _ALLOW),
            (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *op) for op in program))
        described = struct.pack("HP", len(program), ctypes.addressof(code))
        libc, long = ctypes.CDLL(None), ctypes.c_long
        libc.prctl(*map(long, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
        listener = libc.syscall(*map(long, (calls.seccomp, _SET_FILTER, _NEW_LISTENER)), described)
        return int(listener) if listener >= 0 else None

    def supervise(
        self, listener: int, report: Callable[[str], object], is_over: Callable[[], object]
    ) -> None:
        """In the run, allow or refuse each connection that the kernel holds."""
        import fcntl  # Windows lacks it

        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while not is_over():
            events = sum(event for _, event in waiting.poll(500))
            if events & select.POLLIN:
                with suppress(OSError):  # the process has gone
                    fcntl.ioctl(listener, _RECEIVE, held := bytearray(_NOTIFICATION.size))
                    number, pid, _, call, _, _, *arguments = _NOTIFICATION.unpack(held)
                    is_connect = self.syscalls and call == self.syscalls.connect
                    address = _address_in(pid, *(arguments[1:3] if is_connect else arguments[4:]))
                    if where := address and self.objection(address):
                        report(f"connect to {where}")
                    decision = (-errno.EACCES, 0) if where else (0, _CONTINUE)
                    fcntl.ioctl(listener, _ANSWER, _DECISION.pack(number, 0, *decision))
            elif events:
                break
        os.close(listener)

    def close_in_python(self, report: Callable[[str], object]) -> None:
        """Seal this process and its forks, where the kernel can't."""

        def refuse(action: str, error: type[Exception] = PermissionError) -> None:
            report(action)
            raise error(f"schemalint does not let a trial call {action}")

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and arguments[1]:
                # On Windows, an event loop connects to itself through a port.
                is_pair = sys._getframe(1).f_code.co_name.endswith("socketpair")
                if not is_pair and (where := self.objection(arguments[1])):
                    refuse(f"connect to {where}")
            elif event == "socket.__new__" and sys.platform == "win32":
                # There an event loop connects with no audit event.
                if sys._getframe(2).f_code.co_name == "_connect_sock":
                    refuse("connect from an event loop")
            elif event in STARTS_A_PROGRAM and not asks_platform():
                refuse("start another program")
            elif event == "import" and arguments[0] in _NATIVE_CLIENTS:
                refuse(f"use {arguments[0]}, which can connect unseen", ImportError)

        sys.addaudithook(audit)


def database_ports(environment: Mapping[str, str]) -> frozenset[int]:
    """The usual ports, and those in settings such as `DATABASE_URL` or `PGPORT`."""
    found = (_PORT_IN_SETTING.search(f"{name}={value}") for name, value in environment.items())
    return frozenset([*_DATABASE_PORTS, *(int(each[1]) for each in found if each)])


def _is_nearby(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host == "localhost"


def asks_platform() -> bool:
    """Whether `platform` is running `uname`, as it does when an SDK writes its headers."""
    return any(frame.f_globals.get("__name__") == "platform" for frame, _ in walk_stack(None))


def _address_in(pid: int, pointer: int, length: int) -> str | tuple[str, int] | None:
    """The socket address in a process's memory. It is None if it leads to the kernel alone."""
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:  # noqa: PTH123
            raw = os.pread(memory.fileno(), length & 0xFF, pointer)
        family, port = int.from_bytes(raw[:2], sys.byteorder), int.from_bytes(raw[2:4])
        if family == socket.AF_UNIX:
            return os.fsdecode(raw[2:3] + raw[3:].partition(b"\0")[0])
        if family in (socket.AF_INET, socket.AF_INET6):
            host = raw[4:8] if family == socket.AF_INET else raw[8:24]
            return socket.inet_ntop(family, host).removeprefix("::ffff:"), port
        if family in (socket.AF_UNSPEC, socket.AF_NETLINK):
            return None
    except (OSError, ValueError, OverflowError):
        pass
    return "an address that can't be read"
