from pronk.launch.local.display import SteadySpeed
from pronk.runs.summary import summarize


def speeds(arrivals):
    speed, steps = SteadySpeed(), 0
    for second, new in enumerate(arrivals):
        steps += new
        yield speed.of({"seconds": second, "env_steps": steps, "steps_per_second": new})


def test_a_run_with_rare_chunks_shows_its_usual_speed():
    assert all(7 <= x <= 10 for x in [*speeds([40, 0, 0, 0] * 6)][8:])


def test_a_run_with_steps_in_every_line_shows_each_lines_speed():
    assert [*speeds([100, 300, 200])] == [100, 300, 200]


def test_a_check_of_the_goal_is_shown_in_place_of_the_speed():
    line = {"seconds": 3, "env_steps": 80, "steps_per_second": 0, "checking_goal": 1}
    assert summarize(line) == "0:00:03  80 steps  paused to check the goal on new episodes"
