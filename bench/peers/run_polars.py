"""JOB INPUT OUTPUT CORES, in Polars' streaming engine. It finds the cores by itself."""

import os
import sys

import polars as pl

job, source, output, _ = sys.argv[1:]
os.mkdir(output)
lines = pl.scan_csv(source, has_header=False, separator="\t", quote_char=None, schema={"text": pl.String})
words = lines.select(pl.col("text").str.split(" ").explode())
result = {"wordcount": words.group_by("text").len(), "sort": lines.sort("text")}[job]
result.sink_csv(
    f"{output}/part-0", include_header=False, separator="\t", quote_style="never", engine="streaming"
)
