"""The config knows the built-in names without torch, so it has lists of its own."""

import pytest

from pronk.algorithms.registry import algorithm_class
from pronk.config.algorithms import BUILT_IN
from pronk.connectors import acting, batches
from pronk.errors import InputError
from tests.support.pipeline import make_config


def test_each_algorithm_has_the_config_of_its_name():
    assert list(BUILT_IN) == ["impala", "a3c", "appo", "bc", "dqn", "ppo", "r2d2", "sac"]
    for name, kind in BUILT_IN.items():
        algo = {"name": name, "minibatch_steps": 32}
        dataset = {"path": "logs" if name == "bc" else ""}
        found = algorithm_class(make_config(algo=algo, dataset=dataset))
        assert (found.__name__.lower(), found.Config) == (name, kind)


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
