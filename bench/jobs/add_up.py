"""Adds up the counts of each key."""

import sys
from itertools import groupby

for key, fields in groupby((line.split("\t") for line in sys.stdin), lambda fields: fields[0]):
    print(key, sum(int(count) for _, count in fields), sep="\t")
