from contextlib import closing

from pt2tui import load
from pt2tui.session.replay import ReplaySession
from tests.support import SAMPLES, gist, wait_for


def test_pause_step_seek_and_play_to_the_same_end():
    whole = load(SAMPLES / "recompiles.log")
    with closing(ReplaySession(whole)) as replay:

        def until(condition):
            return wait_for(lambda: condition(shown := replay.snapshot()) and shown)

        replay.toggle_pause()
        replay.step_to_compile()
        replay.start()
        first = until(lambda shown: [compile.status for compile in shown.compiles] == ["ok"])
        assert (first.findings, first.replay.split()[0]) == ((), "paused")
        replay.step_to_finding()
        assert len(until(lambda shown: shown.findings).compiles) == 2
        replay.seek(-1)
        assert until(lambda shown: shown.generation == 1).findings == ()
        replay.change_speed(64)
        replay.toggle_pause()
        assert gist(until(lambda shown: shown.replay.startswith("ended ×64"))) == gist(whole)
