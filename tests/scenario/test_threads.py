"""All threads at work at once, for ThreadSanitizer: the loop, the audit log's writer and the admin listener."""
import json
import signal
from concurrent.futures import ThreadPoolExecutor

from harness.gate import without_marks
from trouble import RUN

ROUNDS = 20


def test_requests_scrapes_reopening_and_rotation_together(lab, api, tmp_path):
    gate, admin = lab.start_gate(audit_log_path=tmp_path / "audit.log", audit_log_maxsize=1), api.admin()

    def repeat(action):
        return {action() for _ in range(ROUNDS)}
    reader, runner = gate.connect(), gate.connect()
    actions = [lambda: reader.get("/metrics?".ljust(16300, "x"), admin).status,
               lambda: runner.request("POST", RUN.ljust(16300, "x"), admin).status,
               lambda: gate.admin("/metrics").status,
               lambda: gate.process.send_signal(signal.SIGHUP) or gate.admin("/readyz").status]
    with ThreadPoolExecutor(len(actions)) as pool:
        assert list(pool.map(repeat, actions)) == [{200}] * len(actions)
    gate.stop()

    files = list(tmp_path.iterdir())
    assert len(files) == 2
    lines = [line for file in files for line in file.read_bytes().splitlines()]
    assert len(without_marks(map(json.loads, lines))) == 4 * ROUNDS
