"""Emits the country of each event with a count of one."""

import json
import sys

for line in sys.stdin:
    print(json.loads(line)["country"], 1, sep="\t")
