"""Parquet and CSV tables of steps."""

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text

from pronk.data.spaces import EnvSpaces
from pronk.datasets.reading import read_dataset
from pronk.errors import InputError
from pronk.host import resources

SPACES = EnvSpaces(Box(-9, 9, (2,)), Discrete(3))
CLEAN = """\
episode,step,observation_0,observation_1,action,reward,terminated
a,0,0.5,1,2,1.5,0
a,1,1.5,2,0,-1,1
b,0,2.5,3,1,0,0
b,1,3.5,4,1,2,0
b,2,4.5,5,0,3,0
"""
EPISODES = [
    ([[0.5, 1], [1.5, 2], [1.5, 2]], [2, 0], [1.5, -1], True),
    ([[2.5, 3], [3.5, 4], [4.5, 5]], [1, 1], [0, 2], False),
]


@pytest.fixture
def read(tmp_path):
    def read(text, spaces=SPACES, needs_rewards=True):
        file = tmp_path / "steps.csv"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dataset(str(file), spaces, needs_rewards=needs_rewards)

    return read


def plain(dataset):
    return [
        (seen["observation"].tolist(), taken["action"].tolist(), rewards.tolist(), is_terminated)
        for seen, taken, rewards, is_terminated in dataset.episodes
    ]


def frame():
    header, *rows = (line.split(",") for line in CLEAN.splitlines())
    return pd.DataFrame(rows, columns=header).astype(dict.fromkeys(header[1:], float))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n",
        CLEAN.replace(",", ", ").rstrip(),
        CLEAN.replace("observation_0,observation_1", '"Observation[0]",OBSERVATION.1'),
        CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ", True\n"),
        CLEAN + " \n,,,,,,\n,,,,,,\n",
        CLEAN.replace("a,0", "0.0,0").replace("a,1", "0,1"),
        frame().to_csv(),
        frame().iloc[[4, 1, 2, 0, 3], ::-1].assign(note="a,\nb").to_csv(index=False),
        frame().drop(columns=["episode", "step"]).to_csv(index=False),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_episodes(read, text):
    assert plain(read(text)) == EPISODES


def test_parquet_may_hold_a_part_as_a_list(tmp_path):
    table = frame()
    table["observation"] = [*np.stack([table.pop(f"observation_{i}") for i in (0, 1)], axis=1)]
    table.to_parquet(file := tmp_path / "steps.parquet")
    assert plain(read_dataset(str(file), SPACES)) == EPISODES
    table.at[3, "observation"] = np.ones(3)
    table.to_parquet(file)
    with pytest.raises(InputError, match=r"in row 4 .*another length"):
        read_dataset(str(file), SPACES)


def test_next_observations_keep_a_truncated_episodes_last_step(read):
    table = frame().rename(
        columns={"observation_0": "observation_x", "observation_1": "observation_y"}
    )
    table = table.assign(
        next_observation_y=table.observation_y + 1, next_observation_x=table.observation_x + 1
    )
    seen, taken, _, _ = plain(read(table.to_csv()))[1]
    assert (seen[2:], taken) == ([[4.5, 5], [5.5, 6]], [1, 1, 0])
    filtered = table.drop(index=3, columns="step").to_csv()
    assert [x[0] for x in plain(read(filtered))[1:]] == [[[2.5, 3], [3.5, 4]], [[4.5, 5], [5.5, 6]]]


def test_without_an_environment_a_column_is_not_taken_for_a_second_action(read):
    with pytest.raises(InputError, match="columns action and action_prob"):
        read(frame().assign(action_prob=0.5).to_csv(), None)


def test_parts_are_found_by_name_and_text_stays_text(read):
    space = Dict(stock=Box(0, 99, (11,)), stock_value=Box(0, 99), code=Text(3))
    stock = {f"observation.stock_{i}": i for i in sorted(range(11), key=str)}
    others = {"observation.stock_value": 50, "observation.code": "007", "action": 0}
    table = pd.DataFrame([{**stock, **others, "reward": 0, "terminated": 1}])
    (episode,) = read(table.to_csv(), EnvSpaces(space, Discrete(2))).episodes
    assert {name: x[0].tolist() for name, x in episode.observations.items()} == {
        "code": [*map(ord, "007")],
        "stock": [*range(11)],
        "stock_value": [50],
    }


@pytest.mark.parametrize(
    ("actions", "space"),
    [
        ({"action": [1, 3.0, 1, 2, 1]}, Discrete(3, start=1)),
        ({"action": [0, 0.5, 1, 2, 1]}, Box(0, 2, (1,))),
        (
            {"action_a": [0, 1, 0, 1, 0], "action_b": [5, 5, 7, 5, 5]},
            MultiDiscrete([2, 3], start=[0, 5]),
        ),
    ],
)
def test_without_an_environment_the_columns_give_the_spaces(read, actions, space):
    spaces = read(frame().drop(columns="action").assign(**actions).to_csv(), None).spaces
    assert (spaces.observation.shape, spaces.action) == ((2,), space)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("3.5,4", ",4"), r"in row 4 \(not .*observation_0 is missing"),
        (CLEAN.replace("3.5,4", "inf,4"), "in row 4 .*observation is missing or not finite: inf"),
        (CLEAN.replace("3.5,4", "1e40,4"), "in row 4 .*doesn't fit its space's dtype"),
        (CLEAN.replace(",-1,", ",#VALUE!,"), "in row 2 .*reward is not a number: '#VALUE!'"),
        (CLEAN.replace("3,1,0,0", "3,3,0,0"), r"in row 3 .*action is not in Discrete\(3\): 3"),
        (CLEAN.replace("3,1,0,0", "3,0.5,0,0"), "in row 3 .*action doesn't fit"),
        (CLEAN.replace("b,0", ",,,,,,\nb,0"), "in row 3 .*is missing"),
        (CLEAN.replace("b,2", "NaN,2"), "in row 5 .*episode is missing"),
        (CLEAN.replace("episode", "episode_id"), "a column episode_id, and none named episode"),
        (CLEAN.replace("step", "timeout"), "a column timeout, and none named truncated"),
        (CLEAN.replace("episode", "x").replace("-1,1", "-1,0"), "in row 3 .*step 0 follows step 1"),
        (CLEAN.replace("b,2", "b,4"), "in row 5 .*episode b has step 4 after 1"),
        (CLEAN.replace("1.5,0\n", "1.5,1\n"), "episode a ends in row 1 .*later steps"),
        (CLEAN.replace(",", ";"), "its only column is .*separate the columns with commas"),
        (CLEAN.replace(",", ";").replace(".", ","), "separated by commas"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("terminated", "done"), "a column done, and none named terminated"),
        (CLEAN.replace("observation_1", "x"), "observation 2 numbers, and each row has 1"),
        (CLEAN.replace("step", "Reward"), "2 columns named reward"),
        (CLEAN.partition("\n")[0] + "\n", "no rows"),
        ("", "Empty CSV"),
    ],
)
def test_what_is_wrong_is_named(read, text, message):
    with pytest.raises(InputError, match=f"can't use the data set .*steps.csv: .*{message}"):
        read(text)


def test_an_action_must_be_within_its_bounds_and_its_mask(read):
    with pytest.raises(InputError, match=r"in row 1 .*action is not in Box"):
        read(CLEAN, EnvSpaces(SPACES.observation, Box(0, 1)))
    nearly = frame().assign(action=-1e-9).to_csv()
    assert plain(read(nearly, EnvSpaces(SPACES.observation, Box(0, 1))))[0][1] == [[0], [0]]
    masks = {f"action_mask_{i}": [1, 1, 1, i != 1, 1] for i in range(3)}
    with pytest.raises(InputError, match=r"in row 4 .*its action_mask rules out"):
        read(frame().assign(**masks).to_csv(), None)


def test_imitation_needs_no_rewards(read):
    text = frame().drop(columns=["reward", "terminated"]).to_csv()
    assert [x[1] for x in plain(read(text, needs_rewards=False))] == [[2], [1, 1]]


def test_a_table_beyond_the_memory_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "process_memory", lambda: 2**30)
    with (file := tmp_path / "large.csv").open("wb") as large:
        large.truncate(2**30)
    with pytest.raises(InputError, match=r"3 copies of it would need 3\.0 GiB"):
        read_dataset(str(file), SPACES)
