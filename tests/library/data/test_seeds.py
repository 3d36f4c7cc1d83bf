from itertools import product

from pronk.data.seeds import Purpose, derive_seeds


def test_neighbouring_roots_purposes_incarnations_and_actors_share_no_seed():
    owners = list(product(range(3), Purpose, range(1, 4), range(1, 5)))
    seeds = [seed for owner in owners for seed in derive_seeds(*owner, count=8).tolist()]
    assert len(set(seeds)) == len(seeds)
    assert 0 <= min(seeds) < max(seeds) < 2**31
    assert seeds[:8] == derive_seeds(*owners[0], count=8).tolist()
