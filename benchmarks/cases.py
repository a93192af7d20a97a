"""What is measured. Each case yields rows of (work, target, measured)."""

import shutil
import sys
from collections.abc import Callable
from functools import partial

import pyarrow.parquet as pq

import runlake
from benchmarks import completions, events, exports, live, logs, minio, page, timing
from benchmarks.bench import Bench, Rows
from benchmarks.timing import Timing, faster, longer, medians
from runlake.pipelines.locations import Location


def cold(bench: Bench) -> Rows:
    source, tenth = bench.fleet(bench.runs), bench.fleet(bench.scaled(300))
    ours, small, by_duckdb = medians(
        bench.repeats,
        partial(bench.cold, source),
        partial(bench.cold, tenth),
        partial(bench.peer, "duckdb", source),
    )
    work = f"Cold ingest of {bench.runs:,} runs ({bench.points(source):,} points)"
    yield f"{work}, against DuckDB", "4 times", faster(ours, by_duckdb)
    yield "The same, against pandas", "6 times", faster(ours, bench.peer("pandas", source))
    yield "Ten times the runs", "at most 12 times", longer(ours, small)
    growth = f"{ours.peak_mb / small.peak_mb:.2f} times that of a tenth of the runs"
    yield "Peak memory per process", "512 MB; 1.5 times", f"**{ours.peak_mb:.0f} MB**; {growth}"


def tables(bench: Bench) -> Rows:
    for format, target in (("jsonl", "2 times"), ("csv", "5 times")):
        source, peer = bench.fleet_as(format), f"unpivot-{format}"
        timings = medians(
            bench.repeats, partial(bench.cold, source), partial(bench.peer, peer, source)
        )
        bench.require_points(source, pq.read_metadata(bench.peer_file(peer)).num_rows)
        work = f"Cold ingest of the fleet as {logs.FORMATS[format].title}"
        yield f"{work}, against DuckDB's `unpivot`", target, faster(*timings)


def checkpoints(bench: Bench) -> Rows:
    sources = [bench.fleet(bench.runs, count) for count in (10, 1)]
    ten, one = medians(bench.repeats, *(partial(bench.cold, source) for source in sources))
    yield "The same runs with 10 checkpoints each", "at most 2.5 times", longer(ten, one)


def ticks(bench: Bench) -> Rows:
    source = bench.fleet(bench.runs)
    whole, idle, grown = medians(
        bench.repeats,
        partial(bench.cold, source),
        partial(bench.tick, source),
        partial(bench.grown, source, range(bench.runs)[-20:]),
    )
    for work, target, tick in (("Idle tick", 15, idle), ("Tick after 20 runs grew", 30, grown)):
        share = f"**{tick.seconds / whole.seconds:.0%}**: {tick} of {whole}"
        yield work, f"at most {target}% of cold", share


def queries(bench: Bench) -> Rows:
    source = bench.fleet(bench.runs)
    bench.cold(source)
    if bench.flattened.get("duckdb") != source:
        bench.peer("duckdb", source)
    db = runlake.connect(bench.warehouse(source))
    db.read_parquet(str(bench.peer_file("duckdb"))).create_view("flat")
    one_metric = "select run_id, avg(value) from {} where metric = 'reward' group by all"
    late_means = """
        with rewards as (
            select run_id, step, value, max(step) over (partition by run_id) as last_step
            from flat where metric = 'reward'
        )
        select run_id, avg(value) as late from rewards
        where step > 0.9 * last_step and isfinite(value) group by all order by late desc
    """
    compared = {
        ("Leaderboard from `run_metrics`", "20 times"): (
            "select run_id, late_mean from run_metrics where metric = 'reward' order by 2 desc",
            late_means,
        ),
        ("One metric over all runs", "3 times"): tuple(map(one_metric.format, ("metrics", "flat"))),
        ("`findings`, against one group-by", "2 times"): (
            "from findings",
            "select run_id, metric, count(*), avg(value) from flat group by all",
        ),
    }
    for (work, target), texts in compared.items():
        fetches = [lambda text=text: db.sql(text).to_arrow_table() for text in texts]
        yield work, target, faster(*medians(9, *(partial(timing.call, one) for one in fetches)))
    [planning] = medians(
        9, partial(timing.call, lambda: db.sql("explain from findings").fetchall())
    )
    yield "Planning `findings`, on one core, before any row is read", "", str(planning)
    command = partial(timing.runlake, "sql", "select 1", "--warehouse", bench.warehouse(source))
    bare = partial(timing.run, sys.executable, "-c", "import duckdb")
    started = longer(*medians(15, command, bare))
    yield '`runlake sql "select 1"`, against `import duckdb`', "at most 2.5 times", started


def tensorboard(bench: Bench) -> Rows:
    scalars = bench.scaled(1_000_000)
    source = bench.made(f"events-{scalars}", partial(events.write_events, scalars=scalars))
    timings = medians(
        bench.repeats, partial(bench.cold, source), partial(bench.peer, "tbparse", source)
    )
    yield (
        f"{bench.points(source):,} TensorBoard scalars, against tbparse",
        "10 times",
        faster(*timings),
    )


def long_run(bench: Bench) -> Rows:
    sources = [bench.fleet(1, rows=bench.scaled(rows)) for rows in (1_340_000, 134_000)]
    long, short = medians(bench.repeats, *(partial(bench.cold, source) for source in sources))
    yield "Ten times the steps in one run", "at most 12 times", longer(long, short)
    work = f"One run of {bench.points(sources[0]):,} points"
    yield work, "512 MB", f"**{long.peak_mb:,.0f} MB**; {long}"
    source = bench.logs("jsonl", 1, bench.scaled(1_000_000))
    lines = bench.cold(source)
    work = f"One run of {bench.points(source):,} points as JSON Lines"
    yield work, "512 MB", f"**{lines.peak_mb:,.0f} MB**; {lines}"


def many_runs(bench: Bench) -> Rows:
    runs, fewer = bench.scaled(100_000), bench.scaled(10_000)
    source, tenth = bench.fleet(runs, rows=10), bench.fleet(fewer, rows=10)
    whole, small = bench.cold(source), bench.cold(tenth)
    warehouse = bench.warehouse(source)
    files = [sum(path.is_file() for path in warehouse.rglob(glob)) for glob in ("metrics/*/*", "*")]
    curve = f"from metrics where metric = 'reward' and run_id = '{source.name}/run-{runs // 2:06}'"
    idle, grown, one_curve = medians(
        bench.repeats,
        partial(bench.tick, source),
        partial(bench.grown, source, range(runs)[-20:], rows=10),
        partial(timing.runlake, "sql", curve, "--warehouse", warehouse),
    )
    yield (
        f"{runs:,} runs of 10 steps, against {fewer:,}",
        "at most 12 times",
        f"{longer(whole, small)}; {whole.peak_mb:.0f} MB",
    )
    yield "Their tick after 20 grew, against the idle one", "at most 1.5 times", longer(grown, idle)
    yield "Their files: of `metrics`; in all", "", f"{files[0]:,}; {files[1]:,}"
    yield "One run's curve among them, by `runlake sql`", "", str(one_curve)


def s3(bench: Bench) -> Rows:
    if not shutil.which("minio"):
        yield "Cold ingest from MinIO", "", "not measured: no `minio` on PATH"
        return
    source = bench.fleet(bench.runs)
    with minio.server(bench.folder / "minio") as port, minio.Relay(port, delay=0.03) as relay:
        settings = {
            "endpoint_url": f"http://127.0.0.1:{port}",
            "key": minio.KEY,
            "secret": minio.SECRET,
        }
        filesystem = Location.of("s3://runs", settings).filesystem()
        if not filesystem.exists(f"runs/{source.name}"):
            filesystem.makedirs("runs", exist_ok=True)
            filesystem.put(str(source), f"runs/{source.name}", recursive=True, batch_size=8)

        def ingest(through: int, is_cold: bool = True) -> Timing:
            target = bench.folder / "warehouses" / "from-s3"
            if is_cold:
                shutil.rmtree(target, ignore_errors=True)
            url = f"s3://runs/{source.name}"
            return timing.runlake(
                "ingest", url, "--warehouse", target, env=minio.environment(through)
            )

        remote, local = medians(bench.repeats, partial(ingest, port), partial(bench.cold, source))
        # MinIO shares the cores, so only CPU time leaves its work out.
        own = longer(Timing(remote.cpu_seconds), Timing(local.cpu_seconds))
        yield "Cold ingest from MinIO, against local, in CPU time", "at most 1.5 times", own
        yield "The same by the clock, with MinIO on the same cores", "", longer(remote, local)
        delayed, requests = ingest(relay.port), len(relay.requests)
        waits = f"which in turn would wait {requests * relay.delay:.0f} s"
        in_turn = f"{requests / bench.runs:.2f} requests a run, {waits}"
        yield "The same with 30 ms added to each request", "reads overlap", f"{delayed}; {in_turn}"
        idle = ingest(relay.port, is_cold=False)
        yield "Its idle tick", "", f"{idle}; {len(relay.requests) - requests} requests"


_OF_FINISHED = (cold, tables, checkpoints, ticks, queries, tensorboard, long_run, many_runs, s3)
_OF_LIVE = (live.tails, live.store_tails, live.young_states, live.resumes, live.hour)
_OTHERS = (completions.completions, page.page, exports.export)
CASES: dict[str, Callable[[Bench], Rows]] = {
    case.__name__: case for case in (*_OF_FINISHED, *_OF_LIVE, *_OTHERS)
}
