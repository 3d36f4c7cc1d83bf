import pytest

import pronk
from pronk.launch.local.network import Network, Ports, recall_token, remember_token
from pronk.runtime.address import Address
from tests.support.certificates import Authority


def test_a_token_is_recalled_only_for_the_host_that_it_is_for():
    remember_token(Address("192.0.2.1", 7), "secret")
    found = [recall_token(Address(host, 7)) for host in ("192.0.2.1", "192.0.2.2", "127.0.0.1")]
    assert found == ["secret", None, None]


@pytest.mark.parametrize("mutual", [False, True])
def test_the_invitation_has_the_tls_flags_that_an_actor_needs(tmp_path, mutual):
    made = Authority(tmp_path / "tls", "localhost")
    files = {"certificate": str(made.certificate), "key": str(made.key)}
    security = pronk.Security(**files, authority=made.ca if mutual else None, mutual=mutual)
    assert security.key == made.key
    line = Network.open("127.0.0.1:7", None, security, Ports()).invitation
    assert ("--tls-ca" in line, "--tls-cert" in line, "TOKEN" in line) == (True, mutual, not mutual)
