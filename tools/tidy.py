"""usage: tidy.py JOBS BUILD_FOLDER... < FILES

Runs clang-tidy over the files named on standard input, each ended by a null, and fails if it leaves one unread.
A source gets its flags from the first build folder that compiles it.

clang-tidy spends most of its time in the standard headers. So a plugin keeps its checks out of them, and all the
sources of a target are parsed as one unit, which also finds the names that would clash if the build's batches fell
differently. Programs of one source share a unit too, each in a namespace of its own.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / ".clang-tidy"
PLUGIN = Path(__file__).resolve().parent / "tidy_scope.cpp"
PRECOMPILED = CONFIG.parent / "cmake/precompiled.hpp"

# The flags that change what the code means. The others are meant for GCC, whose warnings the build itself checks.
MEANINGFUL = re.compile(r"-(I|D|U|O|std=|m|pthread)")

# This check sees only the file that clang-tidy is given, so a source that it could fire in gets a run of its own.
ALIAS_CHECK = "misc-unused-alias-decls"
ALIAS = re.compile(r"\bnamespace\s+\w+\s*=")

INCLUDE = re.compile(r'^#include "(.*)"$', re.MULTILINE)
ANY_INCLUDE = re.compile(r'^#include (?:"(.*)"|(<.*>))', re.MULTILINE)
FILE_READ = re.compile(r"^\.+ (.*)\n", re.MULTILINE)  # As -H prints it.
TALLY = re.compile(r"^\d+ warnings? generated\.\n", re.MULTILINE)


@dataclass
class Target:
    flags: list[str]
    sources: list[Path] = field(default_factory=list)
    separate: bool = False
    """Whether each source is a program of its own."""


def meaningful_flags(command: list[str]) -> list[str]:
    flags = []
    for previous, word in zip(command, command[1:]):
        if MEANINGFUL.match(word) or "-isystem" in (previous, word):
            flags.append(word)
        elif previous == "-include" and word.endswith(".cuh"):  # GPU kernels, as the simulator compiles them.
            flags += ["-xc++", previous, word]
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


def join_programs(targets: dict[str, Target]) -> dict[str, Target]:
    """The same, with one target for all the programs of one C++ source that have the same flags."""
    joined: dict[str, Target] = {}
    programs: dict[tuple[str, ...], Target] = {}
    for name, target in targets.items():
        source = target.sources[0]
        text = source.read_text()
        # A source that opens spool's namespace would open another of that name inside its own.
        if (
            len(target.sources) > 1
            or source.suffix != ".cpp"
            or "\nint main(" not in text
            or "\nnamespace spool" in text
        ):
            joined[name] = target
            continue
        flags = tuple(flag for flag in target.flags if not flag.startswith("-O"))
        if flags not in programs:
            joined[name] = programs[flags] = Target(target.flags, separate=True)
        programs[flags].sources.append(source)
    return joined


def write_unit(path: Path, target: Target) -> Path:
    if len(target.sources) == 1:
        return target.sources[0]
    lines = [f'#include "{source}"  // NOLINT(bugprone-suspicious-include)' for source in target.sources]
    if target.separate:
        # The headers come first, so that including them again inside a namespace does nothing.
        headers = {
            bracketed or f'"{(source.parent / quoted).resolve()}"'
            for source in target.sources
            for quoted, bracketed in ANY_INCLUDE.findall(source.read_text())
        }
        wrapped = [f"namespace program{index} {{\n{line}\n}}" for index, line in enumerate(lines)]
        lines = [f"#include {header}" for header in sorted(headers)] + wrapped
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


def plugin_flags() -> list[str] | None:
    """How to compile the plugin, if clang-tidy's headers are installed."""
    include = Path(shutil.which("clang-tidy") or "clang-tidy").resolve().parent.parent / "include"
    if not (include / "clang/AST").is_dir() or not (include / "llvm/ADT").is_dir():
        return None
    return ["-std=c++17", "-fno-rtti", "-isystem", str(include)]


def build_plugin(folder: Path, flags: list[str]) -> Path:
    library = folder / "scope.so"
    folder.mkdir(exist_ok=True)
    subprocess.run(["c++", *flags, "-shared", "-fPIC", PLUGIN, "-o", library], check=True)
    return library


def tidy(arguments: list[str]) -> tuple[bool, set[Path]]:
    """Whether the unit is clean, and the files that were read for it."""
    command = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", *arguments, "-w", "-H"]
    result = subprocess.run(command, capture_output=True, text=True)
    print(result.stdout + TALLY.sub("", FILE_READ.sub("", result.stderr)), end="", flush=True)
    named = [arguments[0], *(word for previous, word in zip(arguments, arguments[1:]) if previous == "-include")]
    return result.returncode == 0, {Path(name).resolve() for name in {*named, *FILE_READ.findall(result.stderr)}}


def main(jobs: int, build: Path, *other_builds: Path) -> int:
    files = {Path(name).resolve() for name in sys.stdin.read().split("\0") if name}
    runs = []
    targets = read_targets(build, files)
    for other in other_builds:
        rest = files.difference(*(target.sources for target in targets.values()))
        targets |= {f"{other.name}.{name}": target for name, target in read_targets(other, rest).items()}
    targets = join_programs(targets)
    # The largest go first, so that the jobs end together.
    for name, target in sorted(targets.items(), key=lambda item: -len(item[1].sources)):
        unit = write_unit(build / "tidy" / f"{name}{target.sources[0].suffix}", target)
        runs.append([str(unit), "--", *target.flags])
        for source in target.sources:
            if source != unit and ALIAS.search(source.read_text()):
                runs.append([str(source), f"--checks=-*,{ALIAS_CHECK}", "--", *target.flags])

    runs.append([str(PRECOMPILED), "--", "-xc++", "-std=c++20"])

    if flags := plugin_flags():
        runs.append([str(PLUGIN), "--", *flags])
        load = f"--load={build_plugin(build / 'tidy', flags)}"
        runs = [[source, load, *rest] for source, *rest in runs]
    else:
        print("tidy.py: Clang's headers are not installed, so this will take twice as long", flush=True)
        files.discard(PLUGIN)

    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(tidy, runs))
    unread = files.difference(*(read for _, read in results))
    for path in sorted(unread):
        print(f"{path}: error: not checked, because no target compiles or includes it")
    return 0 if all(clean for clean, _ in results) and not unread else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), *map(Path, sys.argv[2:])))
