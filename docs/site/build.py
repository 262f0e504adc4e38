"""Builds the manual and the API reference as one searchable site, in build/site. Doxygen must have run."""

import re
import shutil
import sys
from pathlib import Path

from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SOURCE = ROOT / "build/site-source"
CODE = re.compile(r"(```.*?```|`[^`\n]*\[[&=]?\]\([^`\n]*`)", re.DOTALL)
LINK = re.compile(r"(?<!!)\[([^\]]+)\]\(([^)#:]+)(#[^)]*)?\)")


def toctree(pages: list[str], caption: str = "") -> str:
    options = [":hidden:", *([f":caption: {caption}"] if caption else [])]
    return "\n".join(["", "```{toctree}", *options, "", *pages, "```", ""])


def headers() -> dict[str, Path]:
    """The public headers, by the name that a program includes."""
    found = {}
    for folder in [ROOT / "include/spool", *ROOT.glob("*/include/spool")]:
        for path in folder.rglob("*.h*"):
            if "detail" not in path.parts and not folder.parts[-3].startswith("build"):
                found[path.relative_to(folder).as_posix()] = path
    return found


def reference_page(header: str) -> str:
    return "docs/api/" + header.replace("/", "-").replace(".", "-")


def for_site(page: Path, public: dict[Path, str]) -> str:
    """A link to a public header leads to its reference instead. Other sources are not on the site."""

    def relink(link: re.Match[str]) -> str:
        target = (page.parent / link[2]).resolve()
        if not target.exists():
            sys.exit(f"{page}: {link[2]} does not exist")
        if target in public:
            return f"[{link[1]}](/{reference_page(public[target])}.md)"
        is_page = target.suffix == ".md" and target.parent in (ROOT, ROOT / "docs")
        return link[0] if is_page else f"{link[1]} (`{target.relative_to(ROOT).as_posix()}`)"

    # A lambda in code looks like a link.
    pieces = CODE.split(page.read_text("utf-8"))
    return "".join(piece if index % 2 else LINK.sub(relink, piece) for index, piece in enumerate(pieces))


def sidebar() -> str:
    """The sections of docs/README.md, each with the pages of its table."""
    sections = re.split(r"^## ", (ROOT / "docs/README.md").read_text("utf-8"), flags=re.MULTILINE)[1:]
    trees = toctree(["docs/README"])
    for section in sections:
        pages = re.findall(r"^\| \[[^\]]+\]\(([^)]+)\.md\)", section, re.MULTILINE)
        if pages:
            trees += toctree([f"docs/{page}".replace("docs/../", "") for page in pages], section.split("\n")[0])
    return trees


def main() -> int:
    shutil.rmtree(SOURCE, ignore_errors=True)
    (SOURCE / "docs/api").mkdir(parents=True)
    for picture in ROOT.glob("docs/*.svg"):
        shutil.copy(picture, SOURCE / "docs")
    public = {path: name for name, path in headers().items()}
    index = ROOT / "docs/reference.md"
    listed = [(index.parent / link[1]).resolve() for link in LINK.findall(index.read_text("utf-8"))]
    if missing := public.keys() - set(listed):
        sys.exit(f"{index} does not list {sorted(map(str, missing))}")

    trees = {
        ROOT / "README.md": sidebar(),
        index: toctree([f"/{reference_page(public[path])}" for path in dict.fromkeys(listed) if path in public]),
    }
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        (SOURCE / page.relative_to(ROOT)).write_text(for_site(page, public) + trees.get(page, ""), "utf-8")
    for path, name in public.items():
        directive = f".. doxygenfile:: {path.name}"
        text = f"# spool/{name}\n\n```{{eval-rst}}\n{directive}\n```\n"
        (SOURCE / f"{reference_page(name)}.md").write_text(text, "utf-8")

    site = ROOT / "build/site"
    status = build_main(["-q", "--fail-on-warning", "--fresh-env", "-c", str(HERE), str(SOURCE), str(site)])
    shutil.copy(site / "README.html", site / "index.html")
    print(site / "index.html")
    return status


if __name__ == "__main__":
    sys.exit(main())
