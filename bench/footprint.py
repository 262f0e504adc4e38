"""What spool costs an application: size, compile time and start-up. Reads the .tar.gz that `./dev package` makes."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

README = Path(__file__).resolve().parent.parent / "README.md"


def seconds(command: list[str], runs: int) -> float:
    """The median time from starting a process to its end."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return median(times)


def measure(package: Path, work: Path) -> dict[str, str]:
    subprocess.run(["tar", "-xzf", package, "-C", work, "--strip-components=1"], check=True)
    library = next(work.rglob("libspool.*")).resolve()
    library_mb, program_mb = (path.stat().st_size / 1e6 for path in (library, work / "bin/spool"))
    rows = {
        f"`{library.name}`, stripped": f"{library_mb:.2f} MB",
        "The `spool` program, stripped": f"{program_mb:.2f} MB",
        "Both": f"{library_mb + program_mb:.2f} MB",
    }

    source, example = work / "readme.cpp", str(work / "readme")
    source.write_text(re.findall(r"```cpp\n(.*?)```", README.read_text("utf-8"), re.DOTALL)[0])
    query = ["pkg-config", "--cflags", "--libs", str(library.parent / "pkgconfig/spool.pc")]
    flags = [*shlex.split(subprocess.check_output(query, text=True)), f"-Wl,-rpath,{library.parent}"]
    for level in ("-O0", "-O2"):
        command = [os.environ.get("CXX", "c++"), "-std=c++20", level, str(source), *flags, "-o", example]
        rows[f"Compiling and linking the README's example, `{level}`"] = f"{seconds(command, 3):.2f} s"
    rows["Running it, from the start of the process to its end"] = f"{1000 * seconds([example], 101):.1f} ms"
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    package = parser.parse_args().package
    with tempfile.TemporaryDirectory() as work:
        rows = measure(package, Path(work))
    print("| Cost | Measured |\n|---|--:|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
