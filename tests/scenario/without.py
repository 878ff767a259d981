"""without.py landlock|seccomp|nftables PROGRAM...: runs a program as on a kernel that lacks the feature."""
import ctypes
import errno
import os
import sys

ALLOW, ERRNO, EQUALS, PR_SET_SECCOMP = 0x7fff0000, 0x50000, 4, 22
NETLINK_NETFILTER = 12


class Comparison(ctypes.Structure):
    _fields_ = [("argument", ctypes.c_uint), ("operator", ctypes.c_int), ("values", ctypes.c_uint64 * 2)]


REFUSALS = {
    "nftables": [(b"socket", errno.EPROTONOSUPPORT, [Comparison(2, EQUALS, (NETLINK_NETFILTER, 0))])],
    "landlock": [(b"landlock_create_ruleset", errno.ENOSYS, [])],
    "seccomp": [(b"seccomp", errno.ENOSYS, []), (b"prctl", errno.EINVAL, [Comparison(0, EQUALS, (PR_SET_SECCOMP, 0))])],
}

if __name__ == "__main__":
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(ALLOW))
    for name, code, comparisons in REFUSALS[sys.argv[1]]:
        assert library.seccomp_rule_add_array(rules, ERRNO | code, library.seccomp_syscall_resolve_name(name),
                                              len(comparisons), (Comparison * 1)(*comparisons)) == 0
    assert library.seccomp_load(rules) == 0
    os.execv(sys.argv[2], sys.argv[2:])
