"""Makes room in a chunk for the final observations of environments that reset in the same step.

A chunk needs two rows at a truncation: the episode's final observation, and after a dummy step the
next episode's first. A vector environment can't pause one copy for that dummy step. So the actor
records real steps only, stops as soon as one column is full, and then inserts the extra rows.
"""

from collections.abc import Mapping

import numpy as np

from pronk.data.chunk import Chunk
from pronk.data.nesting import Parts
from pronk.data.spaces import Array


def needs_final_row(terminated: Array, truncated: Array, reset: Array) -> Array:
    return np.asarray(truncated & reset & ~terminated)


def insert_final_rows(chunk: Chunk, steps: int, finals: Mapping[int, Parts]) -> None:
    """Rearranges the first `steps` rows of `chunk` in place, so that they fill it.

    `finals` has the final observations [N, ...] of each step that had any. A column ends early if
    it has fewer truncations than the others, or if time ran out. Its last step is marked as
    truncated, so that losses bootstrap there as at the end of a chunk. Dummy steps fill the rest.
    """
    length, envs = chunk.valid.shape
    columns = np.arange(envs)
    extra = needs_final_row(chunk.terminated, chunk.truncated, chunk.reset)[:steps]
    numbers = np.arange(steps)[:, None]
    rows = numbers + extra.cumsum(axis=0) - extra  # The row that each real step moves to.

    # Each row takes its values from the latest real step, so even a dummy's values are legal.
    is_real, source = np.zeros((length, envs), bool), np.zeros((length, envs), np.int64)
    is_real[rows, columns], source[rows, columns] = True, numbers
    source = np.maximum.accumulate(source, axis=0)
    for array in (*chunk.actions.values(), *chunk.extras.values(), chunk.log_probs):
        array[:] = array[source, columns]
    for array in (chunk.rewards, chunk.terminated, chunk.truncated, chunk.reset, chunk.valid):
        array[:] = np.where(is_real, array[source, columns], False)
    for frames in chunk.observations.values():
        frames[-length:] = frames[-length:][source, columns]

    for t, final in finals.items():
        (cut,) = np.nonzero(extra[t])
        for name, frames in chunk.observations.items():
            frames[rows[t, cut] - length, cut] = final[name][cut]
    chunk.reset[rows, columns] &= ~extra
    chunk.reset[1:] |= (is_real & extra[source, columns])[:-1]
    last = rows[-1], columns
    chunk.truncated[last] |= (rows[-1] < length - 1) & chunk.valid[last] & ~chunk.terminated[last]
