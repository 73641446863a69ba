"""JOB INPUT OUTPUT CORES, in Spark's DataFrame API, so that no record passes through Python."""

import os
import sys

from pyspark.sql import SparkSession
from pyspark.sql.functions import concat_ws, explode, split

job, source, output, cores = sys.argv[1:]
os.environ["SPARK_HOME"] = os.path.dirname(str(sys.modules["pyspark"].__file__))
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
settings = {
    "spark.driver.memory": "4g",
    "spark.local.dir": os.environ["TMPDIR"],
    "spark.sql.shuffle.partitions": str(4 * int(cores)),
    "spark.ui.enabled": "false",
}
builder = SparkSession.Builder().master(f"local[{cores}]")
for name, value in settings.items():
    builder = builder.config(name, value)
spark = builder.getOrCreate()
lines = spark.read.text(source)
counts = lines.select(explode(split("value", " ")).alias("word")).groupBy("word").count()
{"wordcount": counts.select(concat_ws("\t", "word", "count")), "sort": lines.sort("value")}[job].write.text(
    output
)
spark.stop()
