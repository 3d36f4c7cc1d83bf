import subprocess
import sys
from itertools import product

import torch

from pronk.data.seeds import Purpose, derive_seeds, seed_global_generators


def test_neighbouring_roots_purposes_incarnations_and_actors_share_no_seed():
    owners = list(product(range(3), Purpose, range(1, 4), range(1, 5)))
    seeds = [seed for owner in owners for seed in derive_seeds(*owner, count=8).tolist()]
    assert len(set(seeds)) == len(seeds)
    assert 0 <= min(seeds) < max(seeds) < 2**31
    assert seeds[:8] == derive_seeds(*owners[0], count=8).tolist()


def test_torch_draws_the_same_whether_it_is_imported_before_or_after_seeding():
    program = """
import sys
from pronk.data.seeds import GlobalStreams, seed_global_generators

seed_global_generators(1)
private = GlobalStreams()
with private.active():
    seed_global_generators(2)
print("torch" in sys.modules)
import torch

with private.active():
    print(torch.rand(()).item())
print(torch.rand(()).item())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    expected = ["False"]
    for root in (2, 1):
        seed_global_generators(root)
        expected.append(str(torch.rand(()).item()))
    assert printed == expected
