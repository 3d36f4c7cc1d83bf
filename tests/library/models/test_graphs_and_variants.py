"""`Graph` and `OneOf` spaces."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Graph, GraphInstance, OneOf, Sequence, Text
from gymnasium.vector.utils import batch_space
from torch.testing import assert_close

from pronk.config.model import ModelConfig
from pronk.data.nesting import ObservationReader
from pronk.data.space_differences import spaces_difference
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError
from pronk.models.actor_critic import ActorCritic
from pronk.wire.spaces import decode_spaces, encode_spaces
from tests.support import structured
from tests.support.pipeline import Pipeline, make_config, pipeline_on

GRAPH = Graph(Box(0, 9, (1,)), Discrete(2))
NODES = np.float32([[7], [8]])
VARIANTS = OneOf(
    [Discrete(3, start=2), Dict(a=Box(-1, 1, (2,)), b=OneOf([Discrete(2), Box(0, 1)]))]
)


def read(space, observation, max_entities=2):
    reader = ObservationReader(EnvSpaces(space, Discrete(2), max_entities=max_entities))
    reader.write(parts := reader.zeros(1), 0, observation, {})
    return {name: x[0] for name, x in reader.check(parts).items()}


def test_a_graph_becomes_rows_of_nodes_and_then_of_edges():
    rows = read(GRAPH, GraphInstance(NODES, np.array([1]), np.array([[1, 0]])))["observation"]
    assert rows[:3].tolist() == [[1, 7, 0, 0, 0], [1, 8, 0, 0, 0], [1, 0, 1, 1, 0]]
    assert rows.shape == (10, 5)
    assert not rows[3:].any()


def test_the_variants_that_were_not_chosen_are_blank():
    parts = read(VARIANTS, (1, {"a": [0.5, 1], "b": (0, 1)}))
    assert {name: x.tolist() for name, x in parts.items()} == {
        "index": 1,
        "0": 2,
        "1/a": [0.5, 1],
        "1/b/index": 0,
        "1/b/0": 1,
        "1/b/1": [0],
    }


@pytest.mark.parametrize(
    ("space", "given", "message"),
    [
        (GRAPH, NODES, "should be a GraphInstance"),
        (
            GRAPH,
            GraphInstance(np.ones((3, 1)), None, None),
            "3 entities, and env.max_entities is 2",
        ),
        (GRAPH, GraphInstance(NODES, [0] * 9, [[0, 1]] * 9), "9 edges, and the limit is 4 times"),
        (GRAPH, GraphInstance(NODES, [0], [[0, 2]]), "an edge at node 2, and 2 nodes"),
        (GRAPH, GraphInstance(NODES, [0], [[0, -1]]), "an edge at node -1"),
        (GRAPH, GraphInstance(NODES, [0, 1], [[0, 1]]), "different numbers of edges"),
        (GRAPH, GraphInstance(NODES, [0], [0, 1]), r"edge_links of shape \(2,\)"),
        (VARIANTS, 3, r"whose value is \(index, value\)"),
        (VARIANTS, (2, 3), "index holds 2"),
        (VARIANTS, (1, {"a": [0], "b": (0, 1)}), r"1/a is declared with shape \(2,\)"),
    ],
)
def test_what_does_not_fit_is_named(space, given, message):
    with pytest.raises(InputError, match=message):
        read(space, given)


def test_the_order_of_nodes_and_edges_and_the_padding_do_not_change_the_features():
    random = np.random.default_rng(0)
    nodes = random.random((5, 1), np.float32)
    edges = random.integers(2, size=9)
    links = random.integers(5, size=(9, 2))
    order = random.permutation(5)
    shuffled = GraphInstance(nodes[order], edges[::-1], order.argsort()[links][::-1])

    def values(graph, max_entities):
        torch.manual_seed(0)
        spaces = EnvSpaces(GRAPH, Discrete(2), max_entities=max_entities).parts()
        network = ActorCritic(ModelConfig(ordered_sequences=False), spaces)
        rows = read(GRAPH, graph, max_entities)["observation"]
        return network.value({"observation": torch.tensor(rows)[None]}, {})

    expected = values(GraphInstance(nodes, edges, links), 5)
    assert_close(values(shuffled, 12), expected)
    assert not torch.allclose(values(GraphInstance(nodes, edges, links[:, ::-1]), 5), expected)


@pytest.mark.parametrize(
    "observation",
    [
        GRAPH,
        VARIANTS,
        Dict(a=Graph(Discrete(3), Box(0, 1, (4,))), b=Box(0, 1)),
        OneOf([Text(4), Sequence(Discrete(2)), GRAPH]),
    ],
    ids=["graph", "variants", "nested graph", "varying variants"],
)
def test_they_are_trained_on_saved_and_played_singly_or_in_a_batch(observation, tmp_path):
    sections = {"env.max_entities": 32, "model.normalize_observations": True}
    pipeline, envs = pipeline_on(observation, VARIANTS, **sections)
    pipeline.train(3)
    assert pipeline.trainer.replays
    spaces = decode_spaces(encode_spaces(pipeline.spaces))
    assert spaces_difference(spaces.env, pipeline.spaces.env) is None
    assert {index for env in envs for index, _ in env.taken} == {0, 1}

    policy = pipeline.saved_policy(tmp_path)
    assert policy.graph
    assert all(VARIANTS.contains(policy.predict(x)[0]) for x in envs[0].given)
    many = batch_space(observation, 2)
    many.seed(0)
    assert batch_space(VARIANTS, 2).contains(policy.predict(many.sample())[0])


def test_a_change_of_a_graphs_edges_is_named():
    saved, found = (EnvSpaces(x, Discrete(2)) for x in (GRAPH, Graph(Box(0, 9, (1,)), Discrete(3))))
    assert "part 'edge' of the entity space has 3 choices" in spaces_difference(saved, found)


@pytest.mark.slow
@pytest.mark.parametrize("task", [structured.NextInRing, structured.EitherForm])
def test_a_task_that_needs_them_read_rightly_is_learned(task, tmp_path):
    sections = {"env.max_entities": 7, "algo.lr": 2e-3, "model.shared": False}
    config = make_config(f"tests.support.structured:{task.__name__}", 4, 32, **sections)
    policy = Pipeline(config).train(200).saved_policy(tmp_path)
    questions = [task().ask(np.random.default_rng(seed)) for seed in range(100)]
    assert sum(policy.predict(x, deterministic=True)[0] == answer for x, answer in questions) > 95
