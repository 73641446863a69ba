"""Reads requests in order of visitor and time. Prints each session's day, then the session as JSON."""

import json
import os
import sys
from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass
class Session:
    visitor: str
    landing: str
    start: int
    end: int
    requests: int = 0

    def write(self) -> None:
        start = datetime.fromtimestamp(self.start, UTC)
        row = {
            "visitor": self.visitor,
            "start": f"{start:%Y-%m-%d %H:%M:%S}",
            "seconds": self.end - self.start,
            "requests": self.requests,
            "landing": self.landing,
        }
        print(f"{start:%Y-%m-%d}\t{json.dumps(row)}")


def main() -> None:
    gap = 60 * float(os.environ["JETMILL_PARAM_GAP_MINUTES"])
    session = None
    for line in sys.stdin:
        visitor, when, path = line.rstrip("\n").split("\t")
        seconds = int(when)
        if session is None or visitor != session.visitor or seconds - session.end > gap:
            if session:
                session.write()
            session = Session(visitor, landing=path, start=seconds, end=seconds)
        session.end = seconds
        session.requests += 1
    if session:
        session.write()


if __name__ == "__main__":
    main()
