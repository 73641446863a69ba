"""The records of `from_items`, as files that tasks can read."""

import hashlib
import shutil
import uuid
from pathlib import Path

from jetmill._capture import Definitions, capture
from jetmill._graph import Items
from jetmill._in_use import InUse
from jetmill._values import Pickles

# Each file is a map. Items are often few and slow, such as URLs to fetch, so even a short list fills a machine.
MAX_FILES = 32


class StoredItems:
    """With `is_kept`, the files outlive the job under their hash, so that a later one sees the same input."""

    def __init__(self, root: Path, is_kept: bool) -> None:
        self.root, self.is_kept = root, is_kept
        self.stored: dict[Items, tuple[Path, Definitions]] = {}
        self.in_use: list[InUse] = []

    def store(self, node: Items) -> tuple[Path, Definitions]:
        if node not in self.stored:
            definitions = capture(node.items, Definitions(), "the items").definitions
            self.stored[node] = self._write(node, Pickles(definitions.classes)), definitions
        return self.stored[node]

    def _write(self, node: Items, pickles: Pickles) -> Path:
        folder, digest = self.root / f"items-{uuid.uuid4().hex}", hashlib.sha256()
        self.in_use.append(InUse(folder))
        folder.mkdir(parents=True)
        count = min(len(node.items), MAX_FILES) or 1
        for number in range(count):
            share = node.items[len(node.items) * number // count : len(node.items) * (number + 1) // count]
            digest.update(lines := b"".join(map(pickles.codec.to_line, share)))
            (folder / f"{number:02}").write_bytes(lines)
        if not self.is_kept:
            return folder
        kept = self.root / f"items-{digest.hexdigest()[:32]}"
        self.in_use.append(InUse(kept))
        try:
            folder.rename(kept)
        except OSError:
            shutil.rmtree(folder)
        return kept

    def discard(self) -> None:
        for folder, _ in () if self.is_kept else self.stored.values():
            shutil.rmtree(folder, ignore_errors=True)
        self.in_use.clear()
