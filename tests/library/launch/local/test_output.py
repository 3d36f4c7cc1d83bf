import io

from pronk.launch.output import MAX_LINE_CHARACTERS, Relay, Screen
from tests.support.processes import wait_for

CRASH = (
    'Traceback (most recent call last):\n  File "mine.py", line 3, in step\nKeyError: {0}\n'
    "pronk-actor: error: KeyError: {0}\n"
)


def relay(*outputs):
    """The lines that are shown of these actors' outputs, and the final error of each."""
    shown, final_errors = [], []
    screen = Screen(shown.append)
    for i, output in enumerate(outputs):
        reader = Relay(f"actor {i}", io.BytesIO(output.encode()), screen)
        wait_for(lambda reader=reader: reader.is_done)
        final_errors.append(reader.final_error)
    return "\n".join(shown).splitlines(), final_errors


def test_a_progress_bar_is_thinned_and_its_last_state_is_shown():
    lines, _ = relay("".join(f"\r{i}/9999" for i in range(10_000)) + "\nwindows\r\nend")
    assert lines[0] == "[actor 0] 0/9999"
    assert lines[-3:] == ["[actor 0] 9999/9999", "[actor 0] windows", "[actor 0] end"]
    assert len(lines) < 10


def test_an_endless_line_is_cut_and_does_not_hide_the_crash_that_ends_it():
    lines, final_errors = relay("." * 10**7 + CRASH.format(1))
    assert lines[0].count(".") == MAX_LINE_CHARACTERS
    assert (len(lines), final_errors) == (4, ["KeyError: 1"])


def test_a_crash_is_shown_once_and_each_actor_keeps_its_own_cause():
    lines, final_errors = relay(*(f"hello\n{CRASH.format(i)}" for i in range(3)))
    assert sum("Traceback" in line for line in lines) == 1
    assert sum("hello" in line for line in lines) == 3
    assert final_errors == ["KeyError: 0", "KeyError: 1", "KeyError: 2"]


def test_a_dump_is_shown_once_with_only_the_thread_that_crashed():
    dump = (
        "Fatal Python error: Segmentation fault\n\n"
        'Current thread 0x01 (most recent call first):\n  File "mine.py", line 3 in step\n\n'
        'Thread 0x02 (most recent call first):\n  File "idle.py", line 9 in wait\n\n'
        "Extension modules: numpy (total: 1)\n"
    )
    assert relay(dump, dump)[0] == [
        "[actor 0] Fatal Python error: Segmentation fault",
        "[actor 0] Current thread 0x01 (most recent call first):",
        '[actor 0]   File "mine.py", line 3 in step',
    ]
