#!/usr/bin/env python3
"""Holds includes to docs/architecture.md: a folder includes only from its own row, or one above."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEVICE, HOST = "include/kukri/", "src/"

# Headers among the device's that only a host compiler sees, in whole or in part.
MAY_USE_STANDARD_HEADERS = {"include/kukri/layout/text.hpp", "include/kukri/kernel/epilogue/user_math.hpp"}


def read_rows() -> dict[str, int]:
    """Numbers each folder, such as "src/jit/", by its row. Host code comes after all device code."""
    rows: dict[str, int] = {}
    table = None
    for number, line in enumerate((ROOT / "docs/architecture.md").read_text().splitlines()):
        folders = re.findall(r"`([\w/]+/)`", line.split("|")[1]) if line.startswith("|") else []
        if folders in ([DEVICE], [HOST]):
            table = folders[0]
        elif not line.startswith("|"):
            table = None
        elif table:
            rows |= {table + folder: number for folder in folders}
    return rows


def folder_of(path: str) -> str | None:
    """None for a public header, which lies directly in include/kukri/."""
    match = re.match(rf"({DEVICE}|{HOST})\w+/", path)
    return match[0] if match else None


def fault_of(path: str, name: str, rows: dict[str, int]) -> str | None:
    folder = folder_of(path)
    is_device = folder is not None and path.startswith(DEVICE)
    target = next((base + name for base in ("include/", HOST) if (ROOT / base / name).is_file()), None)
    if target is None:
        if ".." in name:
            return "name it from include/ or src/"
        return (
            "device code has no standard headers"
            if is_device and path not in MAY_USE_STANDARD_HEADERS
            else None
        )
    if folder is None:
        return "public headers cannot see src/" if target.startswith(HOST) else None
    target_folder = folder_of(target)
    if target_folder is None:
        return "device code cannot see the host's interface" if is_device else None
    return f"{target_folder} comes after {folder}" if rows.get(target_folder, 0) > rows[folder] else None


def faults() -> Iterator[str]:
    rows = read_rows()
    for file in sorted([*(ROOT / DEVICE).rglob("*.[ch]*"), *(ROOT / HOST).rglob("*.[ch]*")]):
        path = file.relative_to(ROOT).as_posix()
        if (folder := folder_of(path)) and folder not in rows:
            yield f"{path}: docs/architecture.md does not list {folder}"
            continue
        for name in re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', file.read_text(), re.MULTILINE):
            if fault := fault_of(path, name, rows):
                yield f"{path} includes {name}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
