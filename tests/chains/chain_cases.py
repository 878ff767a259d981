"""Chains and CA bundles, each with the verdict of Go's crypto/x509.

The cluster suite holds kubectl and the kubelet to these verdicts, and the scenarios hold the gate to them, but for the
differences listed here. No two cases share a subject, so their anchors can be joined into one bundle.
"""
import random
import secrets
from dataclasses import dataclass

import certificates as x
from certificates import Certificate

HOST = "kubelet.nodes.example"
CA = x.basic_constraints(True)
BOTH_USAGES = x.extended_key_usage(x.SERVER_AUTH, x.CLIENT_AUTH)
TRUSTED, REFUSED, SERVERS_ONLY, CLIENTS_ONLY = ("server", "client"), (), ("server",), ("client",)
POLICY_A, POLICY_B = "2.999.1", "2.999.2"

# Where OpenSSL, and so the gate, differs from Go. docs/limits.md sums these up.
ONLY_GO_TRUSTS = {
    "leaf with an empty usage", "root with an empty usage", "damaged nsCertType", "root with an empty key usage",
    "version 1 intermediate in the bundle", "one subject all the way", "cross-signed intermediate 1",
    "new root signed by the old", "key identifier mismatch", "issuer serial mismatch",
    "permit ['email:a.example'] exclude [] for ['email:me@b.a.example']",
    "permit ['URI:a.example'] exclude [] for ['URI:spiffe://me@b.a.example:1/c']", "uncritical directory constraint",
    "required policy", "required policy, by any", "required policy mapped", "policy required after 3",
    "'DNS:*.example' for a.example", "'DNS:*.c.example' for a_b.c.example", "'IP:::ffff:10.0.0.1' for 10.0.0.1"}
ONLY_THE_GATE_TRUSTS = {
    "pinned leaf made again", "issuer in capitals", "issuer as another string type",
    "critical OCSP no-check", "repeated extension", "negative serial number", "root with a negative serial number",
    "version 4", "IP address of 5 bytes", "DNS name beyond ASCII", "URI with an empty label", "subject a_b of type 19",
    "subject ab of type 28", "unreadable certificate that no path needs", "critical names of no known kind",
    "Ed448 root", "secp256k1 root", "signed with P-256 and SHA224", "PSS with a long salt",
    "permit ['IP:10.0.0.0/8'] exclude [] for ['DNS:a..b']",
    "permit [] exclude ['DNS:a.b.example'] for ['DNS:*.b.example']",
    "permit [] exclude ['email:a.example'] for ['email:me@b.a.example']",
    "permit [] exclude ['URI:a.example'] for ['URI:a://10.0.0.1']", "constraint with a final dot", "mask with a gap",
    "empty constraints", "too many comparisons"}


@dataclass
class Case:
    name: str
    go_trusts: tuple  # as which sides; None if only Go itself can say
    presented: list
    anchors: list
    stricter: bool = False  # the gate refuses it on purpose, as the manual says
    unreadable: bool = False  # Go cannot read an anchor, and a kubelet would then drop its whole bundle
    host: str = HOST
    text: str = None  # the bundle, unless it is just the anchors

    @property
    def bundle(self):
        return self.text or "".join(anchor.pem for anchor in self.anchors)

    def gate_trusts(self, side):
        if self.name in ONLY_THE_GATE_TRUSTS:
            return side == "client" or self.name != "critical names of no known kind"  # which names no host
        return side in self.go_trusts and not self.stricter and self.name not in ONLY_GO_TRUSTS


def authority(issuer=None, *extensions, **options):
    return Certificate(issuer, CA, *extensions, **options)


def leaf(issuer, *extensions, names=(), **options):
    return Certificate(issuer, x.alternative_names(f"DNS:{HOST}", *names), *extensions, **options)


def twin(original, issuer=None, *extensions, **options):
    """Another certificate for the same CA."""
    return authority(issuer, *extensions, subject=original.subject, key=original.key, **options)


def line(name, verdict, root=None, middle=(), end=(), **options):
    """A root, an intermediate for each list of extensions in `middle`, and a leaf with the extensions `end`."""
    path = [root or authority()]
    for extensions in middle:
        path.insert(0, Certificate(path[0], *extensions))
    flags = {flag: options.pop(flag) for flag in ("stricter", "unreadable") if flag in options}
    return Case(name, verdict, [leaf(path[0], *end, **options), *path[:-1]], path[-1:], **flags)


def usages():
    usage = x.extended_key_usage
    for name, verdict, listed in [
            ("both usages", TRUSTED, [x.SERVER_AUTH, x.CLIENT_AUTH]), ("serverAuth", SERVERS_ONLY, [x.SERVER_AUTH]),
            ("clientAuth", CLIENTS_ONLY, [x.CLIENT_AUTH]), ("any usage", TRUSTED, [x.ANY_USAGE]),
            ("an empty usage", TRUSTED, []), ("code signing", REFUSED, [x.CODE_SIGNING]),
            ("an unknown usage", REFUSED, [POLICY_A]), ("gated crypto", REFUSED, [x.SERVER_GATED_CRYPTO])]:
        yield line(f"leaf with {name}", verdict, end=[usage(*listed, critical=True)])
        yield line(f"root with {name}", verdict, authority(None, usage(*listed)), end=[BOTH_USAGES])
    yield line("intermediate with clientAuth", CLIENTS_ONLY, middle=[[CA, usage(x.CLIENT_AUTH)]], end=[BOTH_USAGES])
    yield line("nsCertType client", TRUSTED, end=[BOTH_USAGES, x.netscape_type(0x80)])
    yield line("nsCertType server", TRUSTED, end=[x.netscape_type(0x40)])
    yield line("damaged nsCertType", TRUSTED, middle=[[CA, x.extension("2.16.840.1.113730.1.1", x.NULL)]])
    yield line("critical nsCertType", REFUSED, end=[x.netscape_type(0xc0, True)])
    yield line("root with nsCertType for e-mail", TRUSTED, authority(None, x.netscape_type(0x02)))
    for name, bits in [("keyEncipherment", x.KEY_ENCIPHERMENT), ("cRLSign", x.CRL_SIGN)]:
        yield line(f"leaf with the key usage {name}", TRUSTED, end=[x.key_usage(bits)])
        yield line(f"root with the key usage {name}", REFUSED, authority(None, x.key_usage(bits)))
    yield line("root with an empty key usage", TRUSTED, authority(None, x.key_usage(0)))
    yield line("intermediate that may not sign", REFUSED, middle=[[CA, x.key_usage(x.DIGITAL_SIGNATURE)]])


def issuers():
    yield line("plain", TRUSTED)
    yield line("leaf that is a CA", TRUSTED, end=[CA])
    yield line("leaf with a path length", TRUSTED, end=[x.basic_constraints(False, 0)])
    yield line("version 1 root", TRUSTED, Certificate(None, version=1))
    yield line("root without basic constraints", REFUSED, Certificate(None, x.key_usage(x.KEY_CERT_SIGN)))
    yield line("root that is a CA only by nsCertType", REFUSED, Certificate(None, x.netscape_type(0x07)))
    yield line("root that is no CA", REFUSED, Certificate(None, x.basic_constraints(False)))
    yield line("root with uncritical constraints", TRUSTED, Certificate(None, x.basic_constraints(True, None, False)))
    yield line("intermediate without basic constraints", REFUSED, middle=[[x.key_usage(x.KEY_CERT_SIGN)]])
    yield line("intermediate that is no CA", REFUSED, middle=[[x.basic_constraints(False)]])
    for limit, count in [(0, 0), (0, 1), (1, 1), (1, 2)]:
        yield line(f"path length {limit} above {count}", TRUSTED if count <= limit else REFUSED,
                   Certificate(None, x.basic_constraints(True, limit)), [[CA]] * count)
    yield line("intermediate's path length", REFUSED, middle=[[x.basic_constraints(True, 0)], [CA]])
    yield line("32 intermediates", TRUSTED, middle=[[CA]] * 32)
    yield line("33 intermediates", TRUSTED, middle=[[CA]] * 33, stricter=True)

    root = authority()
    old = Certificate(root, version=1)
    yield Case("version 1 intermediate", REFUSED, [leaf(old), old], [root])
    old = Certificate(authority(), version=1)
    yield Case("version 1 intermediate in the bundle", TRUSTED, [leaf(old)], [old])
    root = authority()
    yield Case("version 1 leaf", CLIENTS_ONLY, [Certificate(root, version=1)], [root])
    root = Certificate(None, x.basic_constraints(True, 0))
    renewed = authority(root, subject=root.subject)
    yield Case("a new key counts against the path length", REFUSED, [leaf(renewed), renewed], [root])


def paths():
    root = authority()
    yield Case("leaf with its CA's subject", TRUSTED, [leaf(root, subject=root.subject)], [root])
    root = authority()
    yield Case("self-signed with the CA's subject", REFUSED, [leaf(None, subject=root.subject)], [root])
    root = authority()
    renewed = authority(root, subject=root.subject)
    yield Case("one subject all the way", TRUSTED, [leaf(renewed, subject=root.subject), renewed], [root])
    other = authority()
    yield Case("another CA, presented", REFUSED, [leaf(other), other], [authority()])
    yield line("forged signature", REFUSED, signing_key=other.key)
    middle = authority(authority())
    yield Case("intermediate in the bundle", TRUSTED, [leaf(middle)], [middle])
    for name, pinned, verdict in [("leaf", leaf(authority()), TRUSTED), ("self-signed leaf", leaf(None), TRUSTED),
                                  ("expired leaf", leaf(None, days=(-2, -1)), REFUSED),
                                  ("SHA-1 leaf", leaf(None, digest="SHA1"), TRUSTED)]:
        yield Case(f"{name} in the bundle", verdict, [pinned], [pinned])
    pinned = leaf(None, CA)
    yield Case("pinned leaf made again", REFUSED, [leaf(None, CA, subject=pinned.subject, key=pinned.key)], [pinned])
    root = authority()
    yield Case("missing intermediate", REFUSED, [leaf(authority(root))], [root])
    root = authority()
    upper = authority(root)
    lower = authority(upper)
    yield Case("out of order, with strangers", TRUSTED, [leaf(lower), root, other, upper, upper, lower], [root])

    for count, key_ids in [(5, False), (120, True)]:
        subject = x.name(secrets.token_hex(6))
        roots = [authority(None, *[x.subject_key_id(bytes([n]))] * key_ids, subject=subject) for n in range(count)]
        for n in (0, count - 1):
            yield Case(f"CA {n} of {count} with one subject", TRUSTED,
                       [leaf(roots[n], *[x.authority_key_id(bytes([n]))] * key_ids)], roots)
    for order in (1, -1):
        root = authority()
        yield Case(f"root with an expired twin {order}", TRUSTED, [leaf(root)],
                   [twin(root, days=(-2, -1)), root][::order])
        root, gone = authority(), authority(days=(-2, -1))
        middle = authority(root)
        bad = [twin(middle, other), twin(middle, gone), twin(middle, root, x.extended_key_usage(x.CODE_SIGNING))]
        yield Case(f"cross-signed intermediate {order}", TRUSTED, [leaf(middle), *[*bad, middle][::order]],
                   [root, gone])
    old, new = authority(), authority()
    yield Case("new root signed by the old", TRUSTED, [leaf(new), new, twin(new, old)], [old])
    one, two = authority(), authority()
    yield Case("a circle", REFUSED, [leaf(one), twin(one, two), twin(two, one)], [authority()])
    with_id = [x.subject_key_id(b"one")]
    yield line("key identifier mismatch", TRUSTED, authority(None, *with_id), end=[x.authority_key_id(b"two")])
    yield line("issuer serial mismatch", TRUSTED, authority(None, *with_id), end=[x.authority_key_id(b"one", 7)])
    text = secrets.token_hex(6) + "a"
    yield line("issuer in capitals", REFUSED, authority(subject=x.name(text)), issuer_name=x.name(text.upper()))
    yield line("issuer as another string type", REFUSED, authority(subject=x.name(text + "b")),
               issuer_name=x.name(text + "b", x.PRINTABLE))


def forms():
    for name, days, verdict in [("expired", (-2, -1), REFUSED), ("future", (1, 2), REFUSED),
                                ("century-long", (-1, 36500), TRUSTED)]:
        yield line(f"{name} leaf", verdict, days=days)
        yield line(f"{name} root", verdict, authority(days=days))
    unknown = x.extension(POLICY_A, x.NULL, True)
    yield line("unknown extension", TRUSTED, end=[x.extension(POLICY_A, b"junk")])
    yield line("unknown critical extension", REFUSED, end=[unknown])
    yield line("root with an unknown critical extension", REFUSED, authority(None, unknown))
    yield line("critical OCSP no-check", REFUSED, end=[x.extension("1.3.6.1.5.5.7.48.1.5", x.NULL, True)])
    yield line("critical key identifier", REFUSED, end=[x.subject_key_id(b"one", True)])
    yield line("repeated extension", REFUSED, end=[x.extension(POLICY_A, x.NULL)] * 2)
    yield line("damaged extension", REFUSED, middle=[[CA, x.extension("2.5.29.37", x.NULL)]])
    yield line("65 extensions", TRUSTED, end=[x.extension(f"2.999.{n}", x.NULL) for n in range(64)])
    yield line("serial number 0", TRUSTED, authority(serial=0), serial=0)
    yield line("negative serial number", REFUSED, serial=-5)
    yield line("root with a negative serial number", REFUSED, authority(serial=-5), unreadable=True)
    yield line("version 4", REFUSED, version=4)
    yield line("IP address of 5 bytes", REFUSED, names=["rawIP:12345"])
    yield line("DNS name beyond ASCII", REFUSED, names=["DNS:bücher.example"])
    yield line("URI with an empty label", REFUSED, names=["URI:https://a..b/"])
    yield line("odd DNS names", TRUSTED, names=["DNS:", "DNS:a b", "DNS:a..b", "DNS:10.0.0.1"])
    for text, string_type, verdict in [("a*&", x.PRINTABLE, TRUSTED), ("a_b", x.PRINTABLE, REFUSED),
                                       ("a_b", x.T61, TRUSTED), ("a_b", x.BMP, TRUSTED), ("ab", x.UNIVERSAL, REFUSED)]:
        yield line(f"subject {text} of type {string_type}", verdict, subject=x.name(text, string_type))
    for name, verdict, stranger in [("unreadable", REFUSED, authority(serial=-5)),
                                    ("expired", TRUSTED, authority(None, unknown, days=(-2, -1)))]:
        root = authority()
        yield Case(f"{name} certificate that no path needs", verdict, [leaf(root), stranger], [root])
    root = authority()
    yield Case("critical names of no known kind", REFUSED,
               [Certificate(root, x.alternative_names("dir:a", critical=True))], [root])


def algorithms():
    for key in ["P-384", "P-521", "Ed25519", "RSA-2048"]:
        yield line(f"{key} keys", TRUSTED, authority(key=key), key=key, digest="SHA512")
    root = authority(key="RSA-2048")
    middle = authority(root, key="RSA-2048")
    yield Case("RSA intermediate", TRUSTED, [leaf(middle), middle], [root])
    yield line("P-224 root", TRUSTED, authority(key="P-224"))
    yield line("Ed448 root", REFUSED, authority(key="Ed448"))
    yield line("secp256k1 root", REFUSED, authority(key="secp256k1"), unreadable=True)
    yield line("RSA-1024 root", TRUSTED, authority(key="RSA-1024"), stricter=True)
    yield line("root signed with SHA-1", TRUSTED, authority(digest="SHA1"))
    yield line("root with a broken signature of its own", TRUSTED, authority(signing_key=x.KEYS["P-256"]()))
    for key, digest in [("P-256", "SHA1"), ("P-256", "SHA224"), ("RSA-2048", "SHA1"), ("RSA-2048", "MD5")]:
        yield line(f"signed with {key} and {digest}", REFUSED, authority(key=key), digest=digest)
    yield line("PSS", TRUSTED, authority(key="RSA-2048"), pss_salt=32)
    yield line("PSS with a long salt", REFUSED, authority(key="RSA-2048"), pss_salt=64)


def constraints():
    for verdict, permit, exclude, names in [
            (TRUSTED, ["DNS:nodes.EXAMPLE"], [], ["IP:10.0.0.1"]), (TRUSTED, ["DNS:.nodes.example"], [], []),
            (TRUSTED, ["DNS:"], [], []), (REFUSED, [], ["DNS:"], []), (REFUSED, [f"DNS:.{HOST}"], [], []),
            (REFUSED, ["DNS:des.example"], [], []), (REFUSED, ["DNS:example"], [], ["DNS:localhost"]),
            (REFUSED, ["DNS:example"], ["DNS:nodes.example"], []), (REFUSED, ["IP:10.0.0.0/8"], [], ["DNS:a..b"]),
            (REFUSED, [], ["DNS:a.b.example"], ["DNS:*.b.example"]), (TRUSTED, ["DNS:example"], [], ["DNS:*.example"]),
            (TRUSTED, ["IP:10.0.0.0/8"], [], ["IP:10.1.2.3"]), (REFUSED, ["IP:10.0.0.0/8"], [], ["IP:11.1.2.3"]),
            (REFUSED, ["IP:10.0.0.0/8"], [], ["IP:::1"]), (REFUSED, [], ["IP:fd00::/8"], ["IP:fd00::1"]),
            (TRUSTED, ["email:a.example"], [], ["email:me@b.a.example"]),
            (REFUSED, [], ["email:a.example"], ["email:me@b.a.example"]),
            (REFUSED, [], ["email:a.example"], ['email:"me@b"@a.example']),
            (TRUSTED, ["email:me@a.example"], [], ["email:me@A.example"]),
            (REFUSED, ["email:me@a.example"], [], ["email:ME@a.example"]),
            (TRUSTED, ["URI:a.example"], [], ["URI:spiffe://me@b.a.example:1/c"]),
            (REFUSED, ["URI:a.example"], [], ["URI:spiffe://b.example/@a.example"]),
            (REFUSED, [], ["URI:a.example"], ["URI:urn:a"]), (REFUSED, [], ["URI:a.example"], ["URI:a://10.0.0.1"]),
            (TRUSTED, ["DNS:example"], [], ["URI:urn:a"]), (REFUSED, ["dir:a"], [], [])]:
        yield line(f"permit {permit} exclude {exclude} for {names}", verdict,
                   authority(None, x.name_constraints(permit, exclude)), names=names)
    only_example = x.name_constraints(["DNS:example"])
    yield line("uncritical directory constraint", TRUSTED, authority(None, x.name_constraints(["dir:a"], [], False)))
    yield line("constraint with a final dot", REFUSED, middle=[[CA, x.name_constraints([], ["DNS:a.example."])]])
    yield line("mask with a gap", REFUSED, middle=[[CA, x.name_constraints([], ["rawIP:\n\0\0\0\x7f\0\0\0"])]])
    yield line("empty constraints", REFUSED, middle=[[CA, x.name_constraints()]])
    yield line("intermediate's constraint", REFUSED, middle=[[CA, only_example]], names=["DNS:localhost"])
    yield line("intermediate's own name", REFUSED, authority(None, only_example), [[CA, x.alternative_names("DNS:a")]])
    root = authority(None, only_example)
    yield Case("unconstrained common name", CLIENTS_ONLY, [Certificate(root, subject=x.name("a.test"))], [root])
    many = x.name_constraints([], [f"DNS:x{n}" for n in range(600)])
    yield line("too many comparisons", REFUSED, authority(None, many), names=[f"DNS:y{n}" for n in range(600)])

    strict = [CA, x.policies(POLICY_A), x.require_policy(0)]
    yield line("policies that differ", TRUSTED, middle=[[CA, x.policies(POLICY_A)]], end=[x.policies(POLICY_B)])
    yield line("required policy", TRUSTED, middle=[strict], end=[x.policies(POLICY_A)])
    yield line("required policy, by any", TRUSTED, middle=[strict], end=[x.policies(x.ANY_POLICY)])
    yield line("required policy missing", REFUSED, middle=[strict])
    yield line("required policy differs", REFUSED, middle=[strict], end=[x.policies(POLICY_B)])
    yield line("required policy mapped", TRUSTED, middle=[[*strict, x.map_policy(POLICY_A, POLICY_B)]],
               end=[x.policies(POLICY_B)])
    for after, verdict in [(2, REFUSED), (3, TRUSTED)]:
        yield line(f"policy required after {after}", verdict, middle=[[CA, x.require_policy(after)], [CA]])
    yield line("root that requires a policy", TRUSTED, Certificate(None, *strict))


def chains():
    """The cases that apply to both sides."""
    return [*usages(), *issuers(), *paths(), *forms(), *algorithms(), *constraints()]


def host_names():
    for trusted, host, listed in [
            (False, HOST, None), (True, HOST, f"DNS:{HOST.upper()}"), (False, HOST, f"DNS:{HOST}."),
            (False, HOST, f"DNS:{HOST}\0.a"), (False, HOST, f"URI:{HOST}"), (True, HOST + ".", f"DNS:{HOST}"),
            (True, HOST, "DNS:*.nodes.example"), (False, HOST, "DNS:*.example"), (True, "a.example", "DNS:*.example"),
            (False, HOST, "DNS:kube*.nodes.example"), (False, HOST, "DNS:kubelet.*.example"),
            (False, HOST, f"DNS:*.{HOST}"), (False, "localhost", "DNS:*"), (True, "a_b.c.example", "DNS:*.c.example"),
            (True, "10.0.0.1", "IP:10.0.0.1"), (True, "10.0.0.1", "IP:::ffff:10.0.0.1"),
            (False, "10.0.0.1", "DNS:10.0.0.1"), (False, "10.0.0.1", "DNS:*.0.0.1"), (True, "::1", "IP:::1")]:
        root = authority()
        end = Certificate(root, *([x.alternative_names(listed)] if listed else []), subject=x.name(host))
        yield Case(f"{listed!r} for {host}", SERVERS_ONLY if trusted else REFUSED, [end], [root], host=host)


def bundles():
    root, other = authority(), authority()
    good, lines = root.pem, root.pem.splitlines()
    for name, trusted, text in [
            ("comments and other blocks", True, f"# a\n{other.key_pem}b: c\n{x.pem(b'a', 'X509 CRL')}{good}---\n"),
            ("CRLF and no last line end", True, good.replace("\n", "\r\n").rstrip()),
            ("spaces and blank lines", True, good.replace("\n", " \n\n")),
            ("one long line", True, "\n".join([lines[0], "".join(lines[1:-1]), lines[-1]])),
            ("a block that is no certificate", True, x.pem(b"junk") + good),
            ("a block that is no base64", True, other.pem.replace("\nM", "\n!", 1) + good),
            ("an empty block", True, x.pem(b"") + good), ("a block with no end", True, other.pem[:200] + "\n" + good),
            ("an unreadable CA beside it", True, authority(serial=-5).pem + good),
            ("the CA twice", True, good + good),
            ("indented", False, other.pem + "".join(f"  {each}\n" for each in lines)),
            ("OpenSSL's trusted form", False, other.pem + x.pem(root.der, "TRUSTED CERTIFICATE")),
            ("an old label", False, other.pem + x.pem(root.der, "X509 CERTIFICATE")),
            ("a header", False, other.pem + good.replace("\n", "\nA: b\n\n", 1)),
            ("bytes after the certificate", False, other.pem + x.pem(root.der + b"\0")),
            ("no line end between two", False, other.pem.rstrip() + good)]:
        yield Case(f"bundle: {name}", SERVERS_ONLY if trusted else REFUSED, [leaf(root)], [], text=text)
    yield Case("bundle: cut short", SERVERS_ONLY, [leaf(root)], [], text=good + other.pem[:200], stricter=True)


def generated(seed):
    """A web of CAs that share subjects and keys and have signed each other, with a flaw here and there."""
    choose = random.Random(seed)
    subjects = [x.name(secrets.token_hex(6)) for _ in range(3)]
    cas = [authority(subject=choose.choice(subjects)) for _ in range(choose.randint(1, 4))]

    def oddities():
        kinds = [[x.extended_key_usage(each) for each in (x.SERVER_AUTH, x.CLIENT_AUTH, x.ANY_USAGE)],
                 [x.key_usage(each) for each in (x.KEY_CERT_SIGN, x.DIGITAL_SIGNATURE)],
                 [x.netscape_type(0x80), x.netscape_type(0x20, True)],
                 [x.subject_key_id(b"a"), x.subject_key_id(b"b")], [x.authority_key_id(b"a")],
                 [x.name_constraints(["DNS:example"]), x.name_constraints(["DNS:test"])],
                 [x.policies(POLICY_A), x.policies(x.ANY_POLICY)], [x.require_policy(0), x.require_policy(2)]]
        return [choose.choice(kind) for kind in kinds if choose.random() < 0.12]

    def options():
        return {"days": choose.choices([(-1, 1), (-2, -1)], [15, 1])[0],
                "digest": choose.choices(["SHA256", "SHA1"], [15, 1])[0]}

    def certify(ca, issuer):
        limits = choose.choices([[CA], [x.basic_constraints(True, choose.randint(0, 1))], []], [12, 4, 1])[0]
        return Certificate(issuer, *limits, *oddities(), subject=ca.subject, key=ca.key, **options())

    anchors = [certify(ca, choose.choice(cas)) for ca in [cas[0], *choose.choices(cas[:2], k=choose.randint(0, 2))]]
    middle = [*(certify(ca, issuer) for issuer, ca in zip(cas, cas[1:])),
              *(certify(*choose.choices(cas, k=2)) for _ in range(choose.randint(0, 3)))]
    choose.shuffle(middle)
    end = leaf(cas[-1], *oddities(), subject=choose.choice([None, *subjects]), **options())
    return Case(f"generated from seed {seed}", None, [end, *middle], anchors)
