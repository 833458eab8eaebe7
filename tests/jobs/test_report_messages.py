"""What a report says of other work, and what the merge says when it cannot write one."""
import json
import os
import shlex
from pathlib import Path

from harness import JOBMETER, Job, need, run


def test_the_wait_for_an_absent_rank_is_not_in_the_sockets_busy_time():
    need("mpiexec.hydra")
    wrapped = f"{shlex.quote(str(JOBMETER))} exec -o r$PMI_RANK -- sleep 0.01"
    # The second rank never joins, and keeps a CPU busy while the first one's leader waits for it.
    run(["mpiexec.hydra", "-np", "2", "sh", "-c",
         f"if [ $PMI_RANK = 0 ]; then {wrapped}; else timeout 3 sh -c 'while :; do :; done' || true; fi"])
    records = [json.loads(path.read_text()) for path in Path("r0/records").glob("*.socket*.json")]
    assert records
    two_ticks_ns = 2 * 10**9 // os.sysconf("SC_CLK_TCK")
    for record in records:
        assert record["busy_ns"] <= record["machine"]["cpus"] * (record["time_ns"] + 10 * two_ticks_ns)


def test_a_limit_on_file_size_is_named_as_the_remedy():
    Job(["true"])
    said = run(["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$0" merge out', JOBMETER], status=1).stderr
    assert "File too large" in said and "raise ulimit -f" in said and "make room" not in said


def test_a_folder_that_may_not_be_written_is_not_called_full():
    Job(["true"])
    without_privilege = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    Path("out").chmod(0o555)
    try:
        said = run([*without_privilege, JOBMETER, "merge", "out"], status=1).stderr
    finally:
        Path("out").chmod(0o755)
    assert "Permission denied" in said and "get permission" in said and "make room" not in said
