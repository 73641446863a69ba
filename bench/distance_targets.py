"""Targets for a store that is far away, and for what its requests cost."""

import io
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import cluster
import cost_model
import data
import polars as pl
from cluster_targets import worker
from measure import CORES, Bench, Command, Cost
from report import Figure

DELAY = 0.030


def folder(path: Path, names: list[str], content: Callable[[int], bytes]) -> Path:
    for number, name in enumerate(names):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content(number))
    return path


def lines(number: int) -> bytes:
    return f"file {number} has a few words\n".encode() * 40


def table(rows: int) -> Callable[[int], bytes]:
    def content(number: int) -> bytes:
        ids = pl.int_range(number, number + rows, eager=True)
        frame = pl.DataFrame({"id": ids, "score": ids.hash(), "name": ids.cast(pl.String)})
        frame.write_parquet(file := io.BytesIO(), row_group_size=rows // 2)
        return file.getvalue()

    return content


def figure(title: str, seconds: float, target: int) -> Figure:
    delays = seconds / DELAY
    return Figure(f"{title}, 30 ms from S3", f"{delays:.0f} delays", f"at most {target}", delays <= target)


def latency(bench: Bench) -> Iterator[Figure]:
    root, parquet = bench.data / "distance", ["wordcount", "--input-format", "parquet"]
    with cluster.running(bench, [worker(bench)], minio=True, delay=DELAY) as running:

        def upload(name: str, names: list[str], content: Callable[[int], bytes]) -> str:
            return str(running.upload(folder(root / name, names, content)))

        def median(run: Callable[[], Cost]) -> float:
            return bench.in_turn({"far": run})["far"].seconds

        def embedded(job: Command, url: str) -> float:
            return median(lambda: running.run_embedded([*job, "--slots", 2], url))

        tiny = upload("tiny", ["a.txt"], lines)
        yield figure("A tiny job, embedded", embedded(["wordcount"], tiny), 25)
        yield figure("A tiny job on a cluster", median(lambda: running.submit(["wordcount"], tiny)), 30)
        small = upload("small", [f"{n:04}.txt" for n in range(1000)], lines)
        yield figure("1,000 small objects, on two slots", embedded(["wordcount"], small), 100)
        days = upload(
            "days", [f"day={n:03}/{name}" for n in range(150) for name in ("a.txt", "b.log")], lines
        )
        yield figure("A glob over 150 partition folders", embedded(["wordcount"], f"{days}/day=*/*.txt"), 60)
        tables = upload("tables", [f"{n:03}.parquet" for n in range(200)], table(100))
        yield figure("200 small Parquet files", embedded(parquet, tables), 100)

        large = upload("large", [f"{n:03}.parquet" for n in range(200)], table(10_000))
        times = []
        for _ in range(bench.repeats):
            running.submit([*parquet, "--split-size", "32KiB", "--reducers", 0, "--json"], large)
            running.expect_tasks(400, 0)
            times.append(planning_seconds(running.take_requests()))
        yield figure("Planning 200 files that need splitting", statistics.median(times), 40)


def planning_seconds(requests: list[cluster.Request]) -> float:
    """From a worker's first request for the last job's prepare task, to the answer to its last."""
    end = max(it.time for it in requests if it.method == "PUT" and "/data/s0-prepare" in it.path)
    return end + DELAY - max(it.time for it in requests if it.time < end and it.path.endswith("/spec"))


def request_counts(bench: Bench) -> Iterator[Figure]:
    """Sorts that read maps directly, that merge them first, and that send large parts."""
    shapes = [(bench.size, 40, 8), (2 * bench.size, 400, 64), (4 * bench.size, 8, 4)]
    with cluster.running(bench, [worker(bench)], minio=True, delay=0) as running:
        for size, maps, reducers in shapes:
            url = running.upload(data.records(bench.data, size))
            running.take_requests()
            running.submit(["sort", "--split-size", size // maps, "--reducers", reducers, "--json"], url)
            running.expect_tasks(maps, reducers)
            # The journal grows with time and not with size, so docs/design/scale.md reckons it apart.
            requests = [
                it for it in running.take_requests() if "/journal/" not in it.path and not is_free(it)
            ]
            writes = sum(it.method in ("PUT", "POST") or "list-type=2" in it.path for it in requests)
            measured = len(requests) - writes, writes
            modelled = cost_model.totals(cost_model.Sort(size, 1, maps, reducers, CORES).requests())
            yield Figure(
                f"Requests of a `sort` of {size / 1e9:g} GB, {maps} maps x {reducers} reducers",
                "{:,} reads and {:,} writes; the model has {:,} and {:,}".format(*measured, *modelled),
            )
            running.jetmill("hadoop", "fs", "-rm", "-r", url, running.output_url()).check_returncode()


def is_free(request: cluster.Request) -> bool:
    return request.method == "DELETE" or request.path.endswith("?delete")


TARGETS = {"distance": latency, "requests": request_counts}
