"""Turns each line of an access log into: visitor, seconds since 1970, path."""

import re
import sys
from datetime import datetime

REQUEST = re.compile(r'(\S+) \S+ \S+ \[([^\]]+)\] "\S+ (\S+)')


def parse(line: str) -> str | None:
    match = REQUEST.match(line)
    if not match:
        return None
    visitor, when, path = match.groups()
    try:
        seconds = int(datetime.strptime(when, "%d/%b/%Y:%H:%M:%S %z").timestamp())
    except ValueError:
        return None
    return f"{visitor}\t{seconds}\t{path}"


def main() -> None:
    malformed = 0
    for line in sys.stdin.buffer:
        if request := parse(line.decode(errors="backslashreplace")):
            print(request)
        else:
            malformed += 1
    print(f"reporter:counter:sessions,malformed_lines,{malformed}", file=sys.stderr)


if __name__ == "__main__":
    main()
