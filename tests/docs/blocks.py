"""usage: blocks.py FOLDER

Writes each C++ block of docs/PAGE.md as FOLDER/PAGE/NUMBER.inc, and fails unless some test compiles and runs it. A test
in this folder does so by including it. A block that is indented under a step of a list instead quotes the project's
own sources, and must be found there.
"""

import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BLOCK = re.compile(r"^( *)```(?:cpp|c\+\+)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
# A comment after a call of fmt::print says what it prints.
PRINT = re.compile(r"fmt::print\((.*)\); +// (.*)")
# examples/CMakeLists.txt builds these pages as whole programs.
PROGRAMS = {"tutorial": range(1, 100), "constraints": [1]}


def without_spaces(text):
    return "".join(text.split())


def main():
    tests = "".join(path.read_text("utf-8") for path in HERE.glob("*.cpp"))
    quoted = [path for folder in ("ops", "onnx", "tests/ops") for path in (ROOT / folder).rglob("*.[ch]pp")]
    sources = without_spaces("".join(path.read_text("utf-8") for path in quoted))
    faults = []
    for page in sorted((ROOT / "docs").glob("*.md")):
        text = page.read_text("utf-8")
        for number, block in enumerate(BLOCK.finditer(text), 1):
            name, line = f"{page.stem}/{number}.inc", text.count("\n", 0, block.start()) + 2
            if block[1]:
                if without_spaces(block[2]) not in sources:
                    faults.append(f"{page}:{line}: the sources do not have this")
            elif f'#include "{name}"' in tests:
                code = f'#line {line} "{page.as_posix()}"\n' + PRINT.sub(
                    r'CHECK(prints(R"(\2)", fmt::format(\1)));', block[2]
                )
                path = Path(sys.argv[1]) / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if not path.exists() or path.read_text("utf-8") != code:
                    path.write_text(code, "utf-8")
            elif number not in PROGRAMS.get(page.stem, []):
                faults.append(f'{page}:{line}: no test in {HERE} has #include "{name}"')
    if faults:
        print(*faults, sep="\n")
        sys.exit(1)


if __name__ == "__main__":
    main()
