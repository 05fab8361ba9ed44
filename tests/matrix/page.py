"""Rewrites the tables of docs/everyday.md. Run it with scripts/update-tables."""

import re

from harness import REPO
from hosts import KINDS

from matrix import builds, git, git_settings, network, packages, programs, surroundings
from matrix.checks import CHECKS

PAGE = REPO / "docs/everyday.md"
GROUPS = (git, git_settings, builds, packages, programs, surroundings, network)
TASKS = [row for group in GROUPS for row in group.TASKS]


def table(heading, rows, good, bad):
    """A Markdown table, then the numbered reasons for its bad cells."""
    reasons = list(dict.fromkeys(gap.why for row in rows for gap in row.gaps))

    def cell(gap):
        if not gap:
            return good
        outcome = f"{good} from ABI {gap.until_abi}" if gap.until_abi else f"**{bad}**"
        return f"{outcome} ({reasons.index(gap.why) + 1})"

    def total(kind):
        gaps = [row.gap_on(kind) for row in rows]
        least = gaps.count(None)
        most = least + sum(bool(gap and gap.until_abi) for gap in gaps)
        return f"{least}{f'–{most}' if most > least else ''} of {len(rows)}"

    grid = [
        [heading, *(f"`{kind}`" for kind in KINDS)],
        ["---"] * (1 + len(KINDS)),
        *([row.title, *(cell(row.gap_on(kind)) for kind in KINDS)] for row in rows),
        ["**In all**", *map(total, KINDS)],
    ]
    lines = [f"| {' | '.join(cells)} |" for cells in grid]
    notes = [f"{number}. {why}" for number, why in enumerate(reasons, 1)]
    return "\n".join([*lines, "", *notes]).strip()


def up_to_date(text):
    tables = {
        "tasks": table("Task", TASKS, "works", "fails"),
        "checks": table("Attempt", CHECKS, "stopped", "gets through"),
    }
    for name, body in tables.items():
        before, _, after = re.split(f"(?s)(<!-- {name} -->.*<!-- /{name} -->)", text)
        text = f"{before}<!-- {name} -->\n{body}\n<!-- /{name} -->{after}"
    return text


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text()))
