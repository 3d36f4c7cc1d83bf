"""The config knows the built-in names without torch, so it has lists of its own."""

import pytest

from pronk import algorithms
from pronk.config import algorithms as algorithm_configs
from pronk.connectors import acting, batches
from pronk.errors import InputError
from tests.support.pipeline import make_config


def test_each_algorithm_has_the_config_of_its_name():
    assert {n: x.Config for n, x in algorithms._BUILT_IN.items()} == algorithm_configs.BUILT_IN


@pytest.mark.parametrize(
    ("key", "built_in"),
    [
        ("observations", acting._FOR_OBSERVATIONS),
        ("actions", acting._FOR_ACTIONS),
        ("batch", batches._BUILT_IN),
    ],
)
def test_the_config_offers_just_the_connectors_that_there_are(key, built_in):
    with pytest.raises(InputError) as raised:
        make_config(connectors={key: ["?"]})
    offered = str(raised.value).partition("should be ")[2].partition(" or module")[0]
    assert set(offered.split(", ")) == built_in.keys()
