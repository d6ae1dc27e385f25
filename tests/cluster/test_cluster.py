"""Real Ray, in a network namespace that has only loopback: Ray looks for outside addresses."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from pictures import write_classes
from two_backbones import HEADS, load, queries, read_rows, rows_of

ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
FEWSIGHT = [sys.executable, "-m", "fewsight"]
IMAGES = 3000
PATIENCE = 180  # seconds, after which a run counts as hung
# Each runs the shell commands that it is given, which find what it started at $ADDRESS.
RUN_COMMANDS = "subprocess.run(sys.argv[1], shell=True, env=os.environ | {'ADDRESS': address})"
BESIDE_A_CLUSTER = f"""
import os, subprocess, sys
from fewsight.cluster.connection import connected
with connected("local"):
    import ray
    address = ray.get_runtime_context().gcs_address
    {RUN_COMMANDS}
"""
# It reports a kind of machine with GPUs, as an autoscaler does, but never adds one.
BESIDE_AN_AUTOSCALER = f"""
import os, subprocess, sys
from fewsight.cluster.connection import connected
with connected("local"):
    import ray
    from ray.core.generated.autoscaler_pb2 import ClusterConfig
    config = ClusterConfig()
    config.node_group_configs.add(name="gpu", max_count=4, resources=dict(CPU=8, GPU=2))
    address = ray.get_runtime_context().gcs_address
    from ray._raylet import GCS_AUTOSCALER_CLUSTER_CONFIG_KEY as KEY, GCS_AUTOSCALER_STATE_NAMESPACE as SPACE
    ray.experimental.internal_kv._internal_kv_put(KEY, config.SerializeToString(), namespace=SPACE)
    {RUN_COMMANDS}
"""
BESIDE_A_SILENT_PORT = f"""
import os, socket, subprocess, sys
with socket.create_server(("127.0.0.1", 0)) as server:
    address = "127.0.0.1:%d" % server.getsockname()[1]
    {RUN_COMMANDS}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not find_spec("ray"):
        pytest.skip("the cluster extra is not installed")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("cannot make a network namespace, and Ray is not to reach outside")
    folder = tmp_path_factory.mktemp("cluster")
    write_classes(folder / "examples", ["=a", "b", "猫"])
    write_classes(folder / "few", ["=a", "b", "猫"], each=15, first=10)
    (folder / os.fsdecode(b"few/b/caf\xe9.png")).touch()
    shutil.copytree(folder / "few", folder / "many")
    pictures = sorted(folder.glob("few/*/0*.png"))
    for number in range(IMAGES - len(pictures) - 1):
        shutil.copy(pictures[number % len(pictures)], folder / "many" / f"{number}.png")
    return folder


@pytest.fixture
def predict(folder, tiny, monkeypatch):
    """The command's arguments, for a run in that folder."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))  # Ray keeps a token there
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    common = ["--backbone", str(tiny), "--top", "2", "--device", "cpu", "--no-cache"]
    return lambda arguments: ["predict", "examples", *arguments.split(), *common]


@contextmanager
def started(*command):
    """Whatever is left of it, and of what it started, is ended afterwards."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with psutil.Popen([*ISOLATED, *command], **pipes) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                end([*process.children(recursive=True), process])


def end(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def finished(process):
    out, err = process.communicate(timeout=PATIENCE)
    return process.returncode, out, err


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def rows_in_journal(output):
    journal = Path(f"{output}.unfinished.jsonl")
    return journal.read_bytes().count(b"\n") if journal.exists() else 0


def messages(err):
    """Without those that depend on the cache or the clock."""
    return [line for line in err.splitlines() if not line.startswith(("Compiling", "Labelling:"))]


def listening_addresses(process):
    """In its network namespace, which psutil does not look into."""
    command = [
        "nsenter",
        f"--target={process.pid}",
        "--user",
        "--net",
        "--preserve-credentials",
        "ss",
        "-Hltn",
    ]
    addresses = (line.split()[3] for line in subprocess.check_output(command, text=True).splitlines())
    return {address.rpartition(":")[0].strip("[]").removeprefix("::ffff:") for address in addresses}


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_killing_one_of_two_workers_leaves_exactly_the_plain_rows(predict, cli):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("two workers need two cores")
    plain = cli(*predict("many"))
    with started(*FEWSIGHT, *predict("many --cluster local --workers 2")) as process:
        # Up to the first row, and unbuffered, as `communicate` reads.
        head = b""
        while head.count(b"\n") < 2:
            head += os.read(process.stdout.fileno(), 1)
        family = process.children(recursive=True)
        workers = [child for child in family if child.name().startswith("ray::Map")]
        workers[0].suspend()  # holding a task, which only a retry can now finish
        listening = listening_addresses(process)
        commands = [" ".join(member.cmdline()) for member in filter(is_alive, family)]
        workers[0].kill()
        status, out, err = finished(process)

    assert len(workers) == 2
    assert (status, len(out.splitlines())) == (1, IMAGES - 1)
    assert (head.decode() + out).splitlines() == plain.out.splitlines()
    assert messages(err) == ["Workers: 2. Cores each: 1.", *messages(plain.err)]
    assert listening == {"127.0.0.1"}
    assert not any("dashboard.py" in command for command in commands)
    wait_for(lambda: not any(map(is_alive, family)))


def test_a_job_resumes_on_a_cluster_after_a_kill_and_without_one_after_sigterm(predict, cli):
    done = 0
    for stop in (signal.SIGKILL, signal.SIGTERM):
        with started(*FEWSIGHT, *predict("many -o resumed.jsonl --cluster local")) as process:
            wait_for(lambda before=done: rows_in_journal("resumed.jsonl") > before)
            family = process.children(recursive=True)
            process.send_signal(stop)
            process.wait(PATIENCE)
            end(family)  # after SIGKILL, Ray's agents take a minute to notice
            status, _, err = finished(process)
        assert "Traceback" not in err
        assert (f"Resuming: {done} of" in err) == (stop == signal.SIGTERM)
        done = rows_in_journal("resumed.jsonl")
    assert status == 130
    assert f"Resuming: {done} of {IMAGES}" in cli(*predict("many -o resumed.jsonl")).err

    cli(*predict("many -o whole.jsonl"))
    resumed, whole = (Path(f"{name}.jsonl").read_text().splitlines() for name in ("resumed", "whole"))
    assert list(map(json.loads, resumed)) == [pytest.approx(json.loads(row), abs=1e-4) for row in whole]


def test_a_running_cluster_labels_what_it_can_see_and_names_what_it_cannot(predict, cli):
    from pyarrow.parquet import read_table

    def on_cluster(arguments):
        return f"{shlex.join([*FEWSIGHT, *predict(arguments)])} --cluster $ADDRESS; echo $?"

    Path("private").mkdir()
    unshared = f"mount --bind few private && {on_cluster('private -o private.csv')}"
    commands = f"{on_cluster('few -o joined.parquet --workers 1')}; unshare -m sh -c {shlex.quote(unshared)}"
    with started(sys.executable, "-c", BESIDE_A_CLUSTER, commands) as process:
        _, out, err = finished(process)
    assert out.split() == ["1", "2"], err
    assert "cannot see private/=a/010.png" in err.splitlines()[-1]
    assert not list(Path().glob("private.csv*"))
    cli(*predict("few -o plain.parquet"))
    assert read_table("joined.parquet") == read_table("plain.parquet")


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("127.0.0.1:6379", "No Ray cluster answers at 127.0.0.1:6379"),
        ("$ADDRESS", "Cannot use the Ray cluster"),
    ],
)
def test_an_address_without_a_cluster_is_one_line_of_error(predict, monkeypatch, address, message):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # or Ray looks for this machine's address
    monkeypatch.setenv("RAY_py_gcs_connect_timeout_s", "1")
    command = f"{shlex.join([*FEWSIGHT, *predict('few')])} --cluster {address} > /dev/null; echo $?"
    with started(sys.executable, "-c", BESIDE_A_SILENT_PORT, command) as process:
        _, out, err = finished(process)
    assert out.split() == ["2"]
    assert [message in line for line in messages(err)] == [True], err


@pytest.mark.parametrize(
    ("options", "message"),
    [("--workers 2", "needs --cluster"), ("--cluster locl", "HOST:PORT"), ("--cluster a:b", "HOST:PORT")],
)
def test_refusals_come_before_any_work(cli, options, message):
    pytest.importorskip("pyarrow")
    status, _, err = cli("predict", "nowhere", "nowhere", *options.split())
    assert (status, message in err) == (2, True)


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    status, _, err = cli("predict", "nowhere", "nowhere", "--cluster", "local")
    assert (status, '".[cluster]"' in err) == (2, True)


# Python runs this at the start of every process, Ray's workers among them.
DYING_WORKERS = """
import os, sys
def die(event, arguments):
    if event == "open" and "{fatal}" in str(arguments[0]) and "default_worker" in sys.argv[0]:
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
"""


@pytest.fixture
def workers_die_on(tmp_path, monkeypatch):
    """Make a worker die as it opens a file with this text in its path."""

    def arrange(fatal):
        (tmp_path / "sitecustomize.py").write_text(DYING_WORKERS.format(fatal=fatal))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    return arrange


def test_an_image_that_kills_workers_gets_an_error_row_and_the_rest_finish(predict, cli, workers_die_on):
    plain = cli(*predict("few -o plain.jsonl"))
    workers_die_on("few/b/012.png")
    with started(*FEWSIGHT, *predict("few -o survived.jsonl --cluster local --workers 1")) as process:
        status, _, err = finished(process)
    assert status == plain.status == 1, err
    rows, expected = (
        {row["path"]: row for row in map(json.loads, Path(f"{name}.jsonl").read_text().splitlines())}
        for name in ("survived", "plain")
    )
    assert list(rows) == list(expected)
    assert "killed a worker" in rows.pop("few/b/012.png")["error"]
    assert rows == {path: pytest.approx(expected[path], abs=2e-4) for path in rows}


def test_workers_that_die_on_any_image_stop_the_job(predict, workers_die_on):
    workers_die_on("compiled.")  # the encoder's module
    with started(*FEWSIGHT, *predict("few --cluster local --workers 1")) as process:
        status, _, err = finished(process)
    assert (status, "die even on a blank image" in err.splitlines()[-1]) == (2, True), err


def test_a_cpu_head_waits_for_an_autoscaled_gpu_and_names_a_time_out(predict, monkeypatch):
    monkeypatch.setenv("RAY_DATA_EXECUTION_NO_PROGRESS_TIMEOUT_S", "3")
    arguments = [*FEWSIGHT, *predict("few --workers 2"), "--device", "auto"]
    command = f"{shlex.join(arguments)} --cluster $ADDRESS > /dev/null; echo $?"
    with started(sys.executable, "-c", BESIDE_AN_AUTOSCALER, command) as process:
        _, out, err = finished(process)
    assert "Workers: 2. Cores each: 4. GPUs each: 1." in err
    assert (out.split(), "timed out" in err.splitlines()[-1]) == (["2"], True), err


def test_two_backbones_give_the_plain_rows_with_every_head(predict, saved_pairs):
    jobs = {
        head: ["predict", str(saved_pairs / f"{head}.fewsight"), str(saved_pairs / "queries")]
        for head in HEADS
    }
    commands = "; ".join(
        f"{shlex.join([*FEWSIGHT, *job])} -o {head}.jsonl --device cpu --no-cache --cluster $ADDRESS"
        for head, job in jobs.items()
    )
    with started(sys.executable, "-c", BESIDE_A_CLUSTER, commands) as process:
        _, _, err = finished(process)
    for head in HEADS:
        assert Path(f"{head}.jsonl").exists(), err
        assert read_rows(f"{head}.jsonl") == rows_of(load(saved_pairs, head).classify(queries(saved_pairs)))
