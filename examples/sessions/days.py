"""Adds up each day's sessions. The mapper gets each row of CSV as a line of JSON."""

import json
import sys
from itertools import groupby


def map_sessions() -> None:
    for session in map(json.loads, sys.stdin):
        print(session["start"][:10], session["requests"], session["seconds"], sep="\t")


def reduce_days() -> None:
    for day, rows in groupby((line.split("\t") for line in sys.stdin), key=lambda row: row[0]):
        sessions = requests = seconds = 0
        for row in rows:
            sessions += 1
            requests += int(row[1])
            seconds += int(row[2])
        print(day, sessions, requests, seconds, sep="\t")


if __name__ == "__main__":
    {"map": map_sessions, "reduce": reduce_days}[sys.argv[1]]()
