"""usage: tidy.py BUILD_FOLDER JOBS < FILES

Runs clang-tidy over the files named on standard input, each ended by a null, and fails if it leaves one unread.

clang-tidy spends most of its time in the standard headers. So all the sources of a target are checked as one unit,
which also finds the names that would clash if the build's batches fell differently.
"""

import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / ".clang-tidy"

# The flags that change what the code means. The others are meant for GCC, whose warnings the build itself checks.
MEANINGFUL = re.compile(r"-(I|D|U|O|std=|m|pthread)")

# This check sees only the file that clang-tidy is given, so a source that it could fire in gets a run of its own.
ALIAS_CHECK = "misc-unused-alias-decls"
ALIAS = re.compile(r"\bnamespace\s+\w+\s*=")

INCLUDE = re.compile(r'^#include "(.*)"$', re.MULTILINE)
FILE_READ = re.compile(r"^\.+ (.*)\n", re.MULTILINE)  # As -H prints it.
TALLY = re.compile(r"^\d+ warnings? generated\.\n", re.MULTILINE)


@dataclass
class Target:
    flags: list[str]
    sources: list[Path] = field(default_factory=list)


def meaningful_flags(command: list[str]) -> list[str]:
    flags = []
    for previous, word in zip(command, command[1:]):
        if MEANINGFUL.match(word) or "-isystem" in (previous, word):
            flags.append(word)
    return flags


def read_targets(build: Path, files: set[Path]) -> dict[str, Target]:
    """The targets that compile any of `files`, by name. Sources with definitions of their own count as another."""
    targets: dict[str, Target] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        name = command[command.index("-o") + 1].split("CMakeFiles/")[1].split(".dir/")[0]
        unit = Path(entry["file"])
        members = INCLUDE.findall(unit.read_text()) if unit.parent.name == "Unity" else [entry["file"]]
        sources = [source for member in members if (source := Path(member).resolve()) in files]
        if not sources:
            continue
        flags = meaningful_flags(command)
        if name in targets and {flag for flag in set(flags) ^ set(targets[name].flags) if not flag.startswith("-O")}:
            name += "." + unit.stem
        targets.setdefault(name, Target(flags)).sources += sources
    return targets


def write_unit(path: Path, sources: list[Path]) -> Path:
    if len(sources) == 1:
        return sources[0]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f'#include "{source}"  // NOLINT(bugprone-suspicious-include)\n' for source in sources))
    return path


def tidy(arguments: list[str]) -> tuple[bool, set[Path]]:
    """Whether the unit is clean, and the files that were read for it."""
    command = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", *arguments, "-w", "-H"]
    result = subprocess.run(command, capture_output=True, text=True)
    print(result.stdout + TALLY.sub("", FILE_READ.sub("", result.stderr)), end="", flush=True)
    return result.returncode == 0, {Path(name).resolve() for name in {arguments[0], *FILE_READ.findall(result.stderr)}}


def main(build: Path, jobs: int) -> int:
    files = {Path(name).resolve() for name in sys.stdin.read().split("\0") if name}
    runs = []
    # The largest go first, so that the jobs end together.
    for name, target in sorted(read_targets(build, files).items(), key=lambda item: -len(item[1].sources)):
        unit = write_unit(build / "tidy" / f"{name}{target.sources[0].suffix}", target.sources)
        runs.append([str(unit), "--", *target.flags])
        for source in target.sources:
            if source != unit and ALIAS.search(source.read_text()):
                runs.append([str(source), f"--checks=-*,{ALIAS_CHECK}", "--", *target.flags])

    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(tidy, runs))
    unread = files.difference(*(read for _, read in results))
    for path in sorted(unread):
        print(f"{path}: error: not checked, because no target compiles or includes it")
    return 0 if all(clean for clean, _ in results) and not unread else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
