"""JOB INPUT OUTPUT CORES, in DuckDB."""

import os
import sys

import duckdb

job, source, output, cores = sys.argv[1:]
os.mkdir(output)
lines = (
    "read_csv($source, columns={'line': 'VARCHAR'}, delim='\t', quote='', header=false, auto_detect=false)"
)
words = f"SELECT unnest(string_split(line, ' ')) AS word FROM {lines}"
query = {
    "wordcount": f"SELECT word, count(*) FROM ({words}) GROUP BY word",
    "sort": f"SELECT line FROM {lines} ORDER BY line",
}[job]
database = duckdb.connect(config={"threads": int(cores), "preserve_insertion_order": job == "sort"})
database.execute("SET temp_directory = $scratch", {"scratch": os.environ["TMPDIR"]})
copy = f"COPY ({query}) TO $part (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false)"
database.execute(copy, {"source": source, "part": f"{output}/part-0"})
