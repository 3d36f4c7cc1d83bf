import traceback
from contextlib import closing

import gymnasium
import pytest

from pronk.config.checking import settings_by_key
from pronk.config.loading import format_config
from pronk.envs.making import make_envs
from pronk.errors import InputError
from pronk.runs.redaction import without_secrets
from tests.support.pipeline import make_config


def guarded(password):
    assert password == "open sesame"
    return gymnasium.make("CartPole-v1")


def test_a_secret_reaches_the_environment_but_not_the_config(monkeypatch):
    config = make_config(f"{__name__}:guarded", env={"secrets": {"password": "CAVE_PASSWORD"}})
    with pytest.raises(InputError, match="password: the variable CAVE_PASSWORD is not set"):
        make_envs(config.env, 2)
    monkeypatch.setenv("CAVE_PASSWORD", "open sesame")
    with closing(make_envs(config.env, 2)):
        assert "sesame" not in format_config(config)


def test_trackers_get_no_text_under_a_secret_key_and_no_password_in_a_url():
    kept = {"max_tokens": 9, "tokenizer": "words", "author": "us", "key": "red"}
    hidden = {"db": {"Password": "s3"}, "api-key": ["s3"], "url": "mysql://me:s3@db/x"}
    wrappers = [{"name": "mine:Login", "hf_token": "s3"}]
    settings = settings_by_key(make_config(env={"kwargs": kept | hidden, "wrappers": wrappers}))
    sent = without_secrets(settings)
    assert "s3" not in str(sent)
    assert sent["env.kwargs"].items() >= (kept | {"url": "mysql://me:(hidden)@db/x"}).items()
    assert {key for key in settings if sent[key] != settings[key]} == {"env.kwargs", "env.wrappers"}


def test_a_code_and_a_token_in_a_query_are_hidden_too():
    sent = without_secrets({"password": 123456, "url": "https://db/x?a=1&access_token=s3&b=2"})
    assert sent == {"password": "(hidden)", "url": "https://db/x?a=1&access_token=(hidden)&b=2"}


def test_an_error_that_lists_the_arguments_leaves_out_the_secrets(monkeypatch):
    monkeypatch.setenv("CAVE_PASSWORD", "open sesame")
    config = make_config("Pendulum-v1", env={"secrets": {"password": "CAVE_PASSWORD"}})
    with pytest.raises(InputError, match="password") as raised:
        make_envs(config.env, 2)
    assert "sesame" not in "".join(traceback.format_exception(raised.value))
