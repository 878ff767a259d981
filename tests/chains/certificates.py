"""Writes X.509 certificates byte by byte, since libraries refuse to make the odd ones that tests need."""
import base64
import functools
import ipaddress
import secrets
import ssl
import time

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, padding, rsa

DAY = 86400
UTF8, PRINTABLE, T61, IA5, UNIVERSAL, BMP = 0x0c, 0x13, 0x14, 0x16, 0x1c, 0x1e
SERVER_AUTH, CLIENT_AUTH, ANY_USAGE = "1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2", "2.5.29.37.0"
CODE_SIGNING, SERVER_GATED_CRYPTO = "1.3.6.1.5.5.7.3.3", "2.16.840.1.113730.4.1"
DIGITAL_SIGNATURE, KEY_ENCIPHERMENT, KEY_CERT_SIGN, CRL_SIGN = 0x80, 0x20, 0x04, 0x02
ANY_POLICY = "2.5.29.32.0"


# DER

def der(tag, *parts):
    body = b"".join(parts)
    size = len(body).to_bytes((len(body).bit_length() + 7) // 8 or 1, "big")
    return bytes([tag]) + (size if len(body) < 128 else bytes([128 + len(size)]) + size) + body


sequence = functools.partial(der, 0x30)
TRUE, NULL = der(0x01, b"\xff"), der(0x05)


def integer(value, tag=0x02):
    return der(tag, value.to_bytes(value.bit_length() // 8 + 1, "big", signed=True))


def oid(dotted):
    def base128(number, more=0):
        return (base128(number >> 7, 128) if number > 127 else b"") + bytes([number & 127 | more])
    first, second, *rest = map(int, dotted.split("."))
    return der(0x06, *map(base128, [40 * first + second, *rest]))


def name(common_name, string_type=UTF8):
    encoding = {UNIVERSAL: "utf-32-be", BMP: "utf-16-be"}.get(string_type, "utf-8")
    return sequence(der(0x31, sequence(oid("2.5.4.3"), der(string_type, common_name.encode(encoding)))))


def pem(content, label="CERTIFICATE"):
    text = base64.b64encode(content).decode()
    lines = [text[start:start + 64] for start in range(0, len(text), 64)]
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""])


# Extensions

def extension(identifier, value, critical=False):
    return sequence(oid(identifier), TRUE * critical, der(0x04, value))


def general_name(text):
    """From "KIND:VALUE". An IP address with a prefix length is a range."""
    kind, _, value = text.partition(":")
    if kind == "IP" and "/" in value:
        network = ipaddress.ip_network(value)
        return der(0x87, network.network_address.packed, network.netmask.packed)
    if kind == "IP":
        return der(0x87, ipaddress.ip_address(value).packed)
    if kind == "dir":
        return der(0xa4, name(value))
    return der({"email": 0x81, "DNS": 0x82, "URI": 0x86, "rawIP": 0x87}[kind], value.encode())


def basic_constraints(ca, path_length=None, critical=True):
    return extension("2.5.29.19", sequence(TRUE * ca, b"" if path_length is None else integer(path_length)), critical)


def key_usage(bits):
    return extension("2.5.29.15", der(0x03, bytes([0, bits]) if bits else b"\0"), True)


def extended_key_usage(*usages, critical=False):
    return extension("2.5.29.37", sequence(*map(oid, usages)), critical)


def alternative_names(*names, critical=False):
    return extension("2.5.29.17", sequence(*map(general_name, names)), critical)


def name_constraints(permit=(), exclude=(), critical=True):
    lists = [der(tag, *(sequence(general_name(each)) for each in names))
             for tag, names in [(0xa0, permit), (0xa1, exclude)] if names]
    return extension("2.5.29.30", sequence(*lists), critical)


def subject_key_id(value, critical=False):
    return extension("2.5.29.14", der(0x04, value), critical)


def authority_key_id(value, serial=None):
    by_serial = [] if serial is None else [der(0xa1, general_name("dir:another")), integer(serial, 0x82)]
    return extension("2.5.29.35", sequence(der(0x80, value), *by_serial))


def netscape_type(bits, critical=False):
    return extension("2.16.840.1.113730.1.1", der(0x03, bytes([0, bits])), critical)


def policies(*identifiers):
    return extension("2.5.29.32", sequence(*(sequence(oid(each)) for each in identifiers)), True)


def require_policy(after):
    return extension("2.5.29.36", sequence(integer(after, 0x80)), True)


def map_policy(ours, theirs):
    return extension("2.5.29.33", sequence(sequence(oid(ours), oid(theirs))), True)


# Keys and certificates

@functools.cache
def rsa_key(bits):
    return rsa.generate_private_key(65537, bits)


KEYS = {"P-256": lambda: ec.generate_private_key(ec.SECP256R1()),
        "P-224": lambda: ec.generate_private_key(ec.SECP224R1()),
        "P-384": lambda: ec.generate_private_key(ec.SECP384R1()),
        "P-521": lambda: ec.generate_private_key(ec.SECP521R1()),
        "secp256k1": lambda: ec.generate_private_key(ec.SECP256K1()),
        "Ed25519": ed25519.Ed25519PrivateKey.generate, "Ed448": ed448.Ed448PrivateKey.generate,
        "RSA-1024": lambda: rsa_key(1024), "RSA-2048": lambda: rsa_key(2048)}


def signer(key, digest, pss_salt):
    """The identifier of a signature algorithm, and a function that signs with it."""
    hashing = getattr(hashes, digest)()
    if isinstance(key, ec.EllipticCurvePrivateKey):
        suffix = {"SHA1": "1", "SHA224": "3.1", "SHA256": "3.2", "SHA384": "3.3", "SHA512": "3.4"}[digest]
        return sequence(oid(f"1.2.840.10045.4.{suffix}")), lambda data: key.sign(data, ec.ECDSA(hashing))
    if not isinstance(key, rsa.RSAPrivateKey):
        return sequence(oid("1.3.101.112" if isinstance(key, ed25519.Ed25519PrivateKey) else "1.3.101.113")), key.sign
    if pss_salt:
        sha256 = sequence(oid("2.16.840.1.101.3.4.2.1"), NULL)
        parameters = sequence(der(0xa0, sha256), der(0xa1, sequence(oid("1.2.840.113549.1.1.8"), sha256)),
                              der(0xa2, integer(pss_salt)))
        return (sequence(oid("1.2.840.113549.1.1.10"), parameters),
                lambda data: key.sign(data, padding.PSS(padding.MGF1(hashing), pss_salt), hashing))
    suffix = {"MD5": 4, "SHA1": 5, "SHA256": 11, "SHA384": 12, "SHA512": 13}[digest]
    return (sequence(oid(f"1.2.840.113549.1.1.{suffix}"), NULL),
            lambda data: key.sign(data, padding.PKCS1v15(), hashing))


class Certificate:
    """Self-signed without an issuer. `key` is one of KEYS, or a key. `days` is its validity, counted from now."""

    def __init__(self, issuer, *extensions, subject=None, key="P-256", days=(-1, 1), version=3, serial=None,
                 digest="SHA256", pss_salt=None, issuer_name=None, signing_key=None):
        self.subject = subject or name(secrets.token_hex(6))
        self.key = KEYS[key]() if isinstance(key, str) else key
        issuer = issuer or self
        algorithm, sign = signer(signing_key or issuer.key, digest, pss_salt)
        dates = [time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + each * DAY)) for each in days]
        signed = sequence(
            der(0xa0, integer(version - 1)) * (version > 1),
            integer(secrets.randbits(60) + 1 if serial is None else serial), algorithm, issuer_name or issuer.subject,
            sequence(*(der(0x17, date[2:].encode()) if date < "2050" else der(0x18, date.encode()) for date in dates)),
            self.subject, self.key.public_key().public_bytes(serialization.Encoding.DER,
                                                             serialization.PublicFormat.SubjectPublicKeyInfo),
            der(0xa3, sequence(*extensions)) * bool(extensions))
        self.der = sequence(signed, algorithm, der(0x03, b"\0", sign(signed)))
        self.pem = pem(self.der)

    @property
    def key_pem(self):
        return self.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                      serialization.NoEncryption()).decode()


def presenting(certificates, folder, protocol):
    """A TLS context that presents these certificates as they are, however weak, and verifies nothing."""
    context = ssl.SSLContext(protocol)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    path = folder / "presented.pem"
    path.write_text("".join(each.pem for each in certificates) + certificates[0].key_pem)
    context.load_cert_chain(path)
    return context
