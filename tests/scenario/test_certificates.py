"""Which chains the gate trusts, and what it says of its own certificate. chain_cases.py has Go's verdicts."""
import ssl
import time

import pytest

import chain_cases
from certificates import presenting
from harness import run, wait_for
from harness.api_server import ApiServer
from harness.kubelet import Kubelet


class OddKubelet(Kubelet):
    def present(self, certificates, folder):
        self._tls = presenting(certificates, folder, ssl.PROTOCOL_TLS_SERVER)
        self.drop_connections()


@pytest.fixture(scope="module")
def cases():
    return chain_cases.chains()


def bundle_of(lab, cases):
    return lab.write("bundle.pem", "".join(dict.fromkeys(case.bundle for case in cases)))


def test_callers_chains(lab, cases):
    gate = lab.start_gate(client_ca_file=bundle_of(lab, cases))

    def status(case):
        with gate.connect(context=presenting(case.presented, lab.directory, ssl.PROTOCOL_TLS_CLIENT)) as client:
            return client.get("/healthz").status

    assert [case.name for case in cases if status(case) != (403 if case.gate_trusts("client") else 401)] == []


def test_the_upstreams_chains(lab, api, cases):
    cases, admin = [*cases, *(case for case in chain_cases.host_names() if case.host == chain_cases.HOST)], api.admin()
    with OddKubelet(lab.serving) as kubelet:
        client = lab.start_gate(upstream=kubelet.url, upstream_ca_file=bundle_of(lab, cases),
                                upstream_server_name=chain_cases.HOST).connect()
        kubelet.answer("/healthz", "ok", headers={"Connection": "close"})

        def trusts(case):
            kubelet.present(case.presented, lab.directory)
            response = client.get("/healthz", admin)
            assert response.status == 200 or "certificate is not trusted" in response.text, case.name
            return response.status == 200

        assert [case.name for case in cases if trusts(case) != case.gate_trusts("server")] == []


def test_cas_that_all_sign_each_other_end_the_search(lab, gate):
    """Without a limit, there would be more paths to try than the gate could in a lifetime."""
    cas = [chain_cases.authority() for _ in range(9)]
    web = [chain_cases.twin(ca, issuer) for ca in cas for issuer in cas if ca is not issuer]
    context = presenting([chain_cases.leaf(cas[0]), *web], lab.directory, ssl.PROTOCOL_TLS_CLIENT)

    response = gate.connect(context=context).get("/healthz")

    assert response.status == 401 and "chain too long" in response.text


def test_a_damaged_certificate_in_a_bundle_is_passed_over_aloud(lab):
    damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    gate = lab.start_gate(client_ca_file=lab.write("bundle.pem", damaged + lab.ca.cert.read_text()))

    assert gate.get("/healthz", certificate=lab.ca.client("someone")).status == 403
    assert "passing over 1, and trusting the other 1" in gate.log
    assert "damaged" in run("check", **lab.flags(client_ca_file=lab.write("only-damaged.pem", damaged))).stderr


EXPIRED = "the gate's client certificate expired at 20"


def own_certificate(certificate):
    return dict(upstream_client_cert_file=certificate.cert, upstream_client_key_file=certificate.key)


@pytest.mark.parametrize("refusal", ["in the handshake", "with 401"])
def test_an_expired_client_certificate_is_called_expired(lab, api, kubelet, refusal):
    if refusal == "with 401":  # as the kubelet does
        kubelet.use_certificate(lab.ca.node("node-1"))
        kubelet.answer("*", "Unauthorized", 401)
    flags = own_certificate(lab.ca.client("gate", lifetime=-60))
    gate = lab.start_gate(**flags)

    response = gate.get("/healthz", api.admin())

    assert response.status == 502 and EXPIRED in response.text
    gate.wait_for_log(EXPIRED)
    assert EXPIRED in run("check", **lab.flags(**flags)).stdout


def test_a_client_certificate_that_expires_on_an_open_connection(lab, api, kubelet):
    certificate, admin = lab.ca.client("gate", lifetime=3), api.admin()
    expiry = time.time() + 3
    kubelet.use_certificate(lab.ca.node("node-1"))
    kubelet.on("*", lambda request: request.reply("", 200 if time.time() < expiry else 401))
    client = lab.start_gate(**own_certificate(certificate)).connect()

    response, = wait_for(lambda: [each for each in [client.get("/healthz", admin)] if each.status != 200], "a refusal")

    assert response.status == 502 and EXPIRED in response.text


def test_a_certificate_that_is_in_date_is_not_blamed(lab, api, kubelet):
    kubelet.answer("*", "Unauthorized", 401)

    response = lab.start_gate(**own_certificate(lab.ca.client("gate"))).get("/healthz", api.admin())

    assert response.status == 502 and "expired" not in response.text


def test_an_expired_certificate_in_a_kubeconfig_is_called_expired(lab):
    certificate = lab.ca.client("gate", lifetime=-60)
    with ApiServer(lab.ca) as api:
        api.use_certificate(lab.serving)  # it asks for no certificate, so it answers 401
        config = api.write_kubeconfig(lab.directory / "expired", user={"client-certificate": str(certificate.cert),
                                                                       "client-key": str(certificate.key)})
        gate = lab.start_gate(kubeconfig=config)

        assert gate.get("/healthz", api.admin()).status == 503
        gate.wait_for_log(EXPIRED)
        assert EXPIRED in run("check", **lab.flags(kubeconfig=config)).stdout
        assert EXPIRED in run("rbac", "scan", kubeconfig=config).stderr
