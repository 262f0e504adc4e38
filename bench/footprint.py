"""What spool costs an application: size, compile time and start-up. It reads the release build in build/."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++20"]


def seconds(command: list[str], runs: int) -> float:
    """The median time from starting a process to its end."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return median(times)


def stripped_size(path: Path, work: Path) -> str:
    subprocess.check_call(["strip", path, "-o", work / "stripped"])
    return f"{(work / 'stripped').stat().st_size / 1e6:.2f} MB"


def measure(work: Path) -> dict[str, str]:
    subprocess.check_call(["cmake", "--install", BUILD, "--prefix", work], stdout=subprocess.DEVNULL)
    package = next(work.rglob("spool.pc"))

    def flags(kind: str) -> list[str]:
        return shlex.split(subprocess.check_output(["pkg-config", kind, package], text=True))

    source, example = work / "readme.cpp", work / "readme"
    text = re.findall(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]
    rows = {}
    for header in ("spool.hpp", "core.hpp"):
        source.write_text(text.replace("core.hpp", header))
        command = [*COMPILER, "-O2", *flags("--cflags"), "-c", str(source), "-o", f"{example}.o"]
        rows[f"Compiling the README's example at `-O2`, with `<spool/{header}>`"] = f"{seconds(command, 7):.2f} s"
    subprocess.check_call([*COMPILER, f"{example}.o", *flags("--libs"), "-o", example])
    return rows | {
        "That program, linked statically and stripped": stripped_size(example, work),
        "Running it, from the start of the process to its end": f"{1000 * seconds([str(example)], 101):.1f} ms",
        "The whole shared library, stripped": stripped_size(BUILD / "libspool.so", work),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        rows = measure(Path(work))
    print("| Cost | Measured |\n|---|--:|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
