import itertools

from setpoint_sandbox import Sandbox
from tests.support.preview import check_a_preview


def test_previews_on_runners_that_keep_no_state(tmp_path):
    runners = (tmp_path / f"runner-{n}/state.db" for n in itertools.count())
    with Sandbox(op_seconds=0.05) as cloud:
        check_a_preview(
            cloud.url,
            tmp_path,
            "acme-dev",
            lambda: {"SETPOINT_ENDPOINT": cloud.url, "SETPOINT_STATE": str(next(runners))},
        )
