"""Reading and sorting a ratings file, beside pandas and Polars.

    python benchmarks/reading.py SOURCE [--times 10]

SOURCE is read as it is. Then its rows are written as a plain CSV, once and `--times` over, and
each reader turns that into time-ordered columns with text ids, in a process of its own. Only ours
works out the layout, checks the rows and can sort on disk.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

BATCH = 100_000


def ours(reader, path):
    return sum(len(batch["user"]) for batch in reader.read_ratings(path, quiet=True).batches(BATCH))


def pandas(pd, path):
    frame = pd.read_csv(path, dtype={"user": str, "item": str})
    return len(frame.sort_values("timestamp", kind="stable"))


def polars(pl, path):
    frame = pl.read_csv(path, schema_overrides={"user": pl.String, "item": pl.String})
    slices = frame.sort("timestamp", maintain_order=True).iter_slices(BATCH)
    batches = ({column.name: column.to_numpy() for column in part} for part in slices)
    return sum(len(batch["user"]) for batch in batches)


READERS = {"stream_rec.replay.reader": ours, "pandas": pandas, "polars": polars}


def measure(module, path):
    library = import_module(module)
    start, busy = time.perf_counter(), time.process_time()
    rows = READERS[module](library, path)
    seconds = time.perf_counter() - start, time.process_time() - busy
    peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]  # Linux
    return rows, seconds, int(peak) / 1024


def report(label, module, path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        rows, (wall, cpu), megabytes = process.submit(measure, module, path).result()
    figures = f"{rows:>12,}{wall:>10.2f}{cpu:>10.2f}{megabytes:>10.0f}"
    print(f"{label:<10}{module.split('.')[0]:<12}{figures}")


def write_copies(source, path, times):
    import polars as pl

    from stream_rec.replay.reader import read_ratings

    frame = pl.DataFrame(read_ratings(source, quiet=True).frame()).sort("row").drop("row")
    frame = frame.with_columns(pl.col("timestamp").fill_nan(0).cast(pl.Int64)).fill_nan(None)
    with path.open("wb") as file:
        for copy in range(times):
            renamed = frame.with_columns(pl.col("user") + str(copy))
            renamed.write_csv(file, include_header=not copy)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source")
    parser.add_argument("--times", type=int, default=10, help="size of the large file")
    args = parser.parse_args()
    print(f"{'file':<10}{'reader':<12}{'rows':>12}{'seconds':>10}{'CPU':>10}{'peak MB':>10}")
    report("SOURCE", "stream_rec.replay.reader", args.source)
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, args.times):
            write_copies(args.source, path := Path(folder, "ratings.csv"), times)
            for module in READERS:
                report(f"CSV x{times}", module, path)


if __name__ == "__main__":
    main()
