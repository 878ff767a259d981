"""Throw-away certificate authorities."""
import datetime
import ipaddress
import pathlib
import uuid

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

DAY = 86400


def _alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Certificate:
    """The files `cert` (with its intermediates) and `key`. Valid for a day, until `lifetime` seconds from now."""

    def __init__(self, directory, issuer, common_name, groups=(), extensions=(), lifetime=DAY):
        self.directory = pathlib.Path(directory)
        self.private_key = ec.generate_private_key(ec.SECP256R1())
        names = common_name if isinstance(common_name, list) else [common_name]
        self.subject = x509.Name([*(x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups),
                                  *(x509.NameAttribute(NameOID.COMMON_NAME, name) for name in names if name)])
        self.expires = datetime.datetime.utcnow() + datetime.timedelta(seconds=lifetime)
        builder = x509.CertificateBuilder(
            issuer_name=(issuer or self).subject, subject_name=self.subject, public_key=self.private_key.public_key(),
            serial_number=x509.random_serial_number(), not_valid_after=self.expires,
            not_valid_before=self.expires - datetime.timedelta(seconds=max(lifetime, 0) + DAY))
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        self.x509 = builder.sign((issuer or self).private_key, hashes.SHA256())
        pem = self.x509.public_bytes(serialization.Encoding.PEM)
        self.chain = pem + issuer.chain if issuer else b""

        stem = uuid.uuid4().hex[:8]
        self.cert, self.key = self.directory / f"{stem}.crt", self.directory / f"{stem}.key"
        self.cert.write_bytes(self.chain or pem)
        self.key.write_bytes(self.private_key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))


class Authority(Certificate):
    def __init__(self, directory, name=None, issuer=None):
        super().__init__(directory, issuer, name or f"ca-{uuid.uuid4().hex[:8]}",
                         extensions=[x509.BasicConstraints(ca=True, path_length=None)])

    def server(self, *names, common_name="server", lifetime=DAY):
        """A serving certificate for these host names and IP addresses."""
        extensions = [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])]
        if names:
            extensions.append(x509.SubjectAlternativeName([_alternative_name(name) for name in names]))
        return Certificate(self.directory, self, common_name, extensions=extensions, lifetime=lifetime)

    def node(self, name, *addresses):
        """What the cluster's signer gives a kubelet."""
        return self.server(name, *addresses, common_name=f"system:node:{name}")

    def client(self, user, groups=(), lifetime=DAY):
        return Certificate(self.directory, self, user, groups,
                           [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])], lifetime)
