import pytest
import torch

from pronk.data.batch import restack


@pytest.mark.parametrize(("steps", "depth"), [(1, 4), (2, 4), (9, 4), (9, 1), (9, 3)])
def test_restacking_equals_a_stack_kept_step_by_step(steps, depth):
    frames = torch.randint(1, 256, (steps + depth, 6, 5, 7), dtype=torch.uint8)
    reset = torch.rand(steps, 6) < 0.4
    stack = frames[:depth].transpose(0, 1)
    expected = [stack]
    for t in range(steps):
        kept = stack[:, 1:] * ~reset[t, :, None, None, None]
        stack = torch.cat([kept, frames[depth + t, :, None]], dim=1)
        expected.append(stack)
    assert torch.equal(restack(frames, reset), torch.stack(expected))


def test_four_frames_of_bytes_stack_as_any_others_do():
    frames, reset = torch.randint(256, (9, 3, 70, 71), dtype=torch.uint8), torch.rand(5, 3) < 0.2
    stacks, expected = restack(frames, reset), restack(frames.short(), reset)
    assert torch.equal(stacks.short(), expected)
    assert stacks.stride() == expected.stride()
