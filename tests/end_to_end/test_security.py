"""Tokens and TLS, on real servers."""

import os
from dataclasses import replace

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from pronk.analysis.status import fetch_status
from pronk.errors import InputError
from pronk.runtime.address import Address
from pronk.runtime.rpc import open_channel
from pronk.runtime.security import Security, read_token
from tests.support.calls import refusals
from tests.support.certificates import Authority
from tests.support.pipeline import make_config
from tests.support.processes import PLAIN, Processes, pronk, wait_for

TOKEN = "correct-horse-battery-staple"


def is_healthy(address, security):
    with open_channel(address, security) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        answer = check(health_pb2.HealthCheckRequest(), timeout=60, wait_for_ready=True)
    return answer.status == answer.SERVING


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A learner and a store with a token and mutual TLS."""
    run = Processes(tmp_path_factory.mktemp("secured"))
    run.ours, run.theirs = (Authority(run.folder / name, "127.0.0.1") for name in ("a", "b"))
    run.token_file = run.folder / "token"
    run.token_file.write_text(f"{TOKEN}\r\n")
    run.flags = [*run.ours.flags, "--token-file", run.token_file]
    run.probes = run.ports.take(), run.ports.take()
    run.servers = [
        run.weights(*run.flags, "--tls-mutual", "--probes", run.probes[0]),
        run.learner(make_config(), *run.flags, "--tls-mutual", "--probes", run.probes[1]),
    ]
    run.addresses = {"learner": run.learner_address, "weights": run.weights_address}
    for address in run.addresses.values():
        is_healthy(address, run.ours.security())
    yield run
    run.close()


def test_a_run_trains_over_mutual_tls_and_logs_no_secret(run):
    actor, security = run.actor(*run.flags), run.ours.security(TOKEN)
    wait_for(lambda: fetch_status(run.learner_address, security, 60)["batches"] > 5)
    actor.kill()
    assert TOKEN not in repr(security) + "".join(p.output() for p in [actor, *run.servers])


def test_health_needs_no_token_and_probes_need_no_tls_but_get_nothing_else(run):
    for probes, address in zip(run.probes, run.addresses.values(), strict=True):
        assert is_healthy(address, run.ours.security())
        assert is_healthy(probes, PLAIN)
    assert "Method not found" in pronk("status", run.probes[1]).stderr


@pytest.mark.parametrize("service", ["learner", "weights"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda run: {}, None),
        (lambda run: {"token": TOKEN[:-1]}, "the token is wrong"),
        (lambda run: {"token": None}, "it needs a token"),
        (lambda run: {"authority": run.theirs.ca}, "its certificate is not trusted"),
        (lambda run: {"server_name": "other"}, "not valid for 'other'"),
        (
            lambda run: {"certificate": run.theirs.certificate, "key": run.theirs.key},
            "it doesn't trust this client's certificate",
        ),
        (lambda run: {"certificate": None, "key": None}, "it needs a client certificate"),
        (lambda run: {"certificate": None, "key": None, "authority": None}, "it speaks TLS"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_every_call_refuses_bad_credentials_and_says_why(run, service, changes, message):
    security = replace(run.ours.security(TOKEN), **changes(run))
    said = refusals(service, run.addresses[service], security)
    assert len(said) >= 4
    assert all(message in str(text) for text in said) if message else not any(said), said


def test_tls_against_a_plain_server_is_explained(run):
    assert "doesn't speak TLS" in refusals("learner", run.probes[1], run.ours.security())[0]


def test_a_refused_actor_says_why_in_one_line_and_exits(run):
    wrong = {**os.environ, "PRONK_TOKEN": "wrong"}
    actor = run.service("actor", "--learner", run.learner_address, *run.ours.flags, env=wrong)
    assert actor.wait(60) == 2
    assert f"{run.learner_address}: the token is wrong" in actor.output().splitlines()[-1]


def test_a_learner_says_why_a_store_refuses_it(run, processes):
    learner = processes.learner(make_config(), *run.ours.flags, "--weights", run.weights_address)
    wait_for(lambda: "it needs a token" in learner.output())


@pytest.mark.parametrize("program", ["weights", "learner --config=cartpole --run-dir=run"])
def test_a_server_will_not_listen_beyond_loopback_unguarded(processes, program):
    name, *flags = program.split()
    server = processes.start(f"pronk-{name}", *flags, "--listen=0.0.0.0:0", cwd=processes.folder)
    assert server.wait(60) == 2
    assert "--insecure" in server.output()
    assert not processes.run_dir.exists()


def test_a_token_client_certificates_or_insecure_allow_it(run):
    for host in ("0.0.0.0", "::", "192.0.2.1"):
        for allowed in (Security(TOKEN), Security(insecure=True), run.ours.security(mutual=True)):
            allowed.check_server(Address(host, 1))
        with pytest.raises(InputError, match="beyond loopback"):
            run.ours.security().check_server(Address(host, 1))
    for host in ("localhost", "127.0.0.2", "::1"):
        PLAIN.check_server(Address(host, 1))


def test_bad_files_are_named(run):
    for changes, message in (
        ({"key": run.theirs.key}, "the key is not the certificate's"),
        ({"key": None}, "go together"),
        ({"authority": run.token_file}, "PEM format"),
        ({"certificate": run.folder / "absent"}, "No such file"),
        ({"authority": None, "mutual": True}, "--tls-mutual needs"),
    ):
        with pytest.raises(InputError, match=message):
            run.ours.security(**changes)


@pytest.mark.parametrize("text", ["", " \n", "two\nlines", "café"])
def test_an_empty_or_garbled_token_is_an_error_and_not_an_open_door(monkeypatch, text):
    monkeypatch.setenv("PRONK_TOKEN", text)
    with pytest.raises(InputError, match="PRONK_TOKEN should hold a token"):
        read_token()
