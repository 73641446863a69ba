"""`jetmill gc` beside scripts and tasks."""

import os
import subprocess
import sys
from pathlib import Path

from harness import Cluster, jetmill, jobs, script, wait_until, write_script, write_wheel

import jetmill as jm


def gc():
    return jetmill("gc", "--older-than", "0s").stdout


def kept_files():
    return list(Path(os.environ["JETMILL_STORE"], "python").iterdir())


def test_results_outlast_their_job_while_the_script_needs_them():
    numbers = jm.from_items(range(5)).map(lambda it: it * 2).materialize()
    assert "deleted 1 job" in gc()
    assert sorted(numbers.collect()) == [0, 2, 4, 6, 8]


def test_what_resume_keeps_goes_with_its_job():
    source = "jm.configure(resume=True)\nprint(jm.from_items([1, 2]).map(lambda it: -it).collect())"
    printed, [first] = script(source).stdout, jobs()
    jetmill("gc")
    assert (script(source).stdout, jobs()) == (printed, [first])

    kept = kept_files()
    assert "records-" in jetmill("gc", "--older-than", "0s", "--dry-run").stdout
    assert kept_files() == kept
    gc()
    assert kept_files() == []
    assert script(source).stdout == printed


def test_an_environment_goes_only_when_no_task_uses_it(monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    environments = Path(os.environ["XDG_CACHE_HOME"], "jetmill/environments")
    source = f"""
        import pathlib, time

        def loud(text, folder=pathlib.Path.cwd()):
            (folder / "reached").touch()
            while not (folder / "open").exists():
                time.sleep(0.02)
            import shout
            return shout.shout(text)

        jm.configure(requirements=[{write_wheel()!r}])
        assert jm.from_items("a").map(loud).collect() == ["A"]
    """
    with subprocess.Popen([sys.executable, "-B", write_script(source)]) as running:
        try:
            wait_until(lambda: Path("reached").exists() or running.poll() is not None)
            assert "deleted 0 jobs and 0 other items" in gc()
        finally:
            Path("open").touch()
    assert running.returncode == 0

    jetmill("gc")
    assert list(environments.iterdir())
    wait_until(lambda: str(environments) in gc())
    assert list(environments.iterdir()) == []
    script(source)


def test_gc_on_one_bucket_store_leaves_what_another_keeps_on_this_machine(tmp_path, monkeypatch):
    with Cluster(tmp_path, monkeypatch, in_minio=True) as cluster:
        # The coordinator waits for its bucket, so MinIO is up once a worker has joined.
        cluster.add_worker()
        source = "jm.configure(resume=True)\nprint(jm.from_items([1]).map(str).collect())"
        monkeypatch.setenv("JETMILL_STORE", "s3://bucket/other")
        script(source)
        assert "records-" not in jetmill("gc", "--older-than=0s", "--store=s3://bucket/store").stdout
        assert "records-" in gc()
