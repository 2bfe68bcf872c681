"""Which system calls a worker and its commands may make."""

import os
from errno import EACCES, EAFNOSUPPORT, ENOSYS, ENOTSUP, EPERM

from app.sandbox.seccomp import ALLOW, ASK_BROKER, Arg, Rule, fail

_ANY_NEW_NAMESPACE = 0x7E020000
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET = Arg(1, 1, mask=0xF), Arg(1, 5, mask=0xF)
_MSG_FASTOPEN = 0x20000000
_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE = 8, 15, 1024
_FIOSETOWN, _SIOCSPGRP = 0x8901, 0x8902
_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR, _FS_IOC_ENABLE_VERITY = 0x40086602, 0x401C5820, 0x40806685

ALWAYS = [
    Rule("ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd migrate_pages move_pages", fail(EPERM)),
    Rule("bpf perf_event_open userfaultfd fanotify_init syslog add_key request_key keyctl", fail(EPERM)),
    Rule("setns pivot_root chroot umount2 open_by_handle_at", fail(EPERM)),
    Rule("open_tree open_tree_attr move_mount fsopen fsconfig fsmount fspick", fail(EPERM)),
    # A filter cannot see what these two are asked. Programs take ENOSYS as a cue to use the older calls.
    Rule("clone3 io_uring_setup", fail(ENOSYS)),
    Rule("clone", ALLOW, (Arg(0, 0, mask=_ANY_NEW_NAMESPACE),)),
    Rule("clone unshare mount mount_setattr", fail(EPERM)),
]

OWN_NETWORK = [
    # Other families, such as vsock, reach past a network namespace.
    *(Rule("socket", ALLOW, (Arg(0, family),)) for family in (_AF_UNIX, _AF_INET, _AF_INET6)),
    Rule("socket", ALLOW, (Arg(0, _AF_NETLINK), Arg(2, 0))),
    Rule("socket", fail(EAFNOSUPPORT)),
]

BROKERED_EGRESS = [
    # The broker hands out sockets that are already connected to the proxy, so no address is ever trusted.
    Rule("socket", ASK_BROKER, (Arg(0, _AF_INET), _STREAM)),
    Rule("connect", fail(0)),
]

SHARED_HOST = [
    *(Rule("socketpair", ALLOW, (Arg(0, _AF_UNIX), kind)) for kind in (_STREAM, _SEQPACKET)),
    Rule("socket socketpair connect bind listen", fail(EACCES)),
    Rule("sendto sendmmsg", fail(EACCES), (Arg(3, _MSG_FASTOPEN, mask=_MSG_FASTOPEN),)),
    Rule("sendmsg", fail(EACCES), (Arg(2, _MSG_FASTOPEN, mask=_MSG_FASTOPEN),)),
    Rule("shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl", fail(EPERM)),
    Rule("mq_open mq_unlink inotify_add_watch", fail(EPERM)),
]

# Landlock does not guard what an owner may change about a file.
BROKERED_METADATA = [
    Rule("chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utimensat", ASK_BROKER),
    Rule("utime utimes futimesat file_setattr", fail(ENOSYS)),
    Rule("setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat", fail(ENOTSUP)),
    *(
        Rule("ioctl", fail(ENOTSUP), (Arg(1, request),))
        for request in (_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR, _FS_IOC_ENABLE_VERITY)
    ),
]

SHARED_UID = [
    Rule("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", ASK_BROKER),
    Rule("pidfd_send_signal", fail(ENOSYS)),
    # A descriptor's owner is sent signals, and a lease holds up whoever opens the file.
    *(Rule("fcntl", fail(EPERM), (Arg(1, command),)) for command in (_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE)),
    *(Rule("ioctl", fail(EPERM), (Arg(1, request),)) for request in (_FIOSETOWN, _SIOCSPGRP)),
    Rule("prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler", ALLOW, (Arg(0, 0),)),
    Rule("setpriority", ALLOW, (Arg(0, 0), Arg(1, 0))),
    Rule("ioprio_set", ALLOW, (Arg(0, 1), Arg(1, 0))),
    Rule("prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler", fail(EPERM)),
    Rule("setpriority ioprio_set", fail(EPERM)),
]

# Before its version 3, Landlock lets a file be truncated without being opened for writing.
NO_BLIND_TRUNCATE = [
    Rule("truncate", fail(EACCES)),
    Rule("openat2", fail(ENOSYS)),
    *(
        Rule(name, fail(EACCES), (Arg(position, os.O_TRUNC | access, mask=os.O_TRUNC | 3),))
        for name, position in (("open", 1), ("openat", 2))
        for access in (0, 3)
    ),
]
