"""Prints each dead link in the README and the docs, and each page that the README does not list."""

import re
import sys
from pathlib import Path


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def faults(root: Path) -> list[str]:
    readme = root / "README.md"
    pages = sorted(root.glob("docs/*.md"))
    rows = re.findall(r"\(docs/(.*?)\)", readme.read_text().partition("## Documentation")[2])
    found = [f"README.md does not list {page.name}" for page in pages if page.name not in rows]
    for page in [readme, *pages]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                found.append(f"{page.name} has a dead link to {link}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
