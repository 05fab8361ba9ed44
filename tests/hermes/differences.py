"""Where toolpen means to differ from Hermes, and why. docs/clients.md tells users the same.

An entry excuses the keys that it names, of one tool, while its condition holds.
A condition gets the arguments, Hermes' result and toolpen's, and pins what toolpen gives instead.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from .calls import TEN_LINES


class Difference(NamedTuple):
    tool: str
    keys: str
    reason: str
    holds: Callable[[dict, dict, dict], bool]


def without_phantom_line(content):
    return re.sub(r"(\A|\n)\d+\|\Z", "", content)


def cells(content):
    """The source of each cell of a notebook that has been read."""
    text = re.sub(r"(?m)^\d+\|", "", content)
    return [cell.strip() for cell in re.split(r"# (?:%%|──) .*", text)]


def grouped(matches):
    """One file's matches, in the form that Hermes gives from five on."""
    return matches[0]["path"] + "".join(f"\n  {m['line']}: {m['content']}" for m in matches)


def cut_alike(hermes, ours):
    """Both have the marker, and the same text for 19,000 characters from each end."""
    return (
        all(
            re.search(r"\n\n\.\.\. \[OUTPUT TRUNCATED - [\d,]+ \w+ omitted", t)
            for t in (hermes, ours)
        )
        and hermes[:19_000] == ours[:19_000]
        and hermes[-19_000:] == ours[-19_000:]
    )


READ_FILE = [
    Difference(
        "read_file",
        "content hint truncated",
        "A limit of 0 is what a client sends for none; Hermes gives one line.",
        lambda args, hermes, ours: args["limit"] == 0 and ours["content"].endswith("10|line 10"),
    ),
    Difference(
        "read_file",
        "hint truncated_lines",
        "A line that was cut is declared.",
        lambda args, hermes, ours: args["path"] == "wide.txt" and ours["truncated_lines"],
    ),
    Difference(
        "read_file",
        "content",
        "Hermes numbers a line that is not there, after the last newline.",
        lambda args, hermes, ours: ours["content"] == without_phantom_line(hermes["content"]),
    ),
    Difference(
        "read_file",
        "total_lines",
        "A last line without a newline is a line.",
        lambda args, hermes, ours: args["path"] == "open.txt" and ours["total_lines"] == 2,
    ),
    Difference(
        "read_file",
        "content total_lines file_size truncated is_binary is_image"
        " status message path dedup content_returned",
        "A repeated read gives the content, which the model may have lost since.",
        lambda args, hermes, ours: (
            hermes["dedup"] and re.sub(r"\d+\|", "", ours["content"]) + "\n" == TEN_LINES
        ),
    ),
    Difference(
        "read_file",
        "next_offset",
        "Every truncated page says where to go on in a key, and not only in prose.",
        lambda args, hermes, ours: hermes["content"].endswith(f"\n{ours['next_offset']}|"),
    ),
    Difference(
        "read_file",
        "hint",
        "A page past the end is explained, so that it is not taken for an empty file.",
        lambda args, hermes, ours: args["offset"] > hermes["total_lines"] and "hint" in ours,
    ),
    Difference(
        "read_file",
        "content",
        "Latin-1 is decoded; Hermes shows U+FFFD.",
        lambda args, hermes, ours: "\ufffd" in hermes["content"] and ours["content"] == "1|café",
    ),
    Difference(
        "read_file",
        "content total_lines is_binary is_image",
        "A notebook has the keys of any other read, and the `# %%` cell marks that editors know.",
        lambda args, hermes, ours: (
            hermes["extracted_document"]
            and cells(ours["content"]) == cells(hermes["content"])
            and ours["total_lines"] == len(ours["content"].splitlines())
            and ours["is_binary"] is ours["is_image"] is False
        ),
    ),
]

WRITE_FILE = [
    Difference(
        "write_file",
        "dirs_created",
        "It is true only if a folder was made; Hermes always says true.",
        lambda args, hermes, ours: "/" not in args["path"] and ours["dirs_created"] is False,
    ),
    Difference(
        "write_file",
        "lint",
        "Only JSON, YAML and TOML are checked: the project's own tools judge its code.",
        lambda args, hermes, ours: (
            args["path"].endswith(".py") and ours["lint"]["status"] == "skipped"
        ),
    ),
    Difference(
        "write_file",
        "bytes_written error files_modified lint _warning on_disk",
        "JSON that does not parse is written, with a warning: it may be a dialect with comments.",
        lambda args, hermes, ours: (
            "error" in hermes
            and ours["lint"]["status"] == "error"
            and ours["on_disk"] == {args["path"]: args["content"].encode()}
        ),
    ),
]

PATCH = [
    Difference(
        "patch",
        "strategy replacements",
        "A replacement says how it matched, and how often.",
        lambda args, hermes, ours: (
            hermes["success"]
            and ours["strategy"]
            and ours["replacements"] == (2 if args.get("replace_all") else 1)
        ),
    ),
    Difference(
        "patch",
        "success",
        "Every failure has `success: false`; Hermes leaves it out for bad arguments.",
        lambda args, hermes, ours: "success" not in hermes and ours["success"] is False,
    ),
    Difference(
        "patch",
        "success error diff files_modified lint resolved_path on_disk",
        "Nothing matches by similarity: Hermes replaces a line that was not asked for.",
        lambda args, hermes, ours: (
            args["path"] == "near.txt" and not ours["success"] and not ours["on_disk"]
        ),
    ),
    Difference(
        "patch",
        "diff on_disk",
        "Bytes outside the match stay as they are; Hermes turns Latin-1 into U+FFFD.",
        lambda args, hermes, ours: (
            ours["on_disk"] == {"latin.txt": b"caf\xe9\nnew\n"}
            and ours["diff"] == hermes["diff"].replace("\ufffd", "é")
        ),
    ),
    Difference(
        "patch",
        "strategy",
        "A V4A update says how it matched.",
        lambda args, hermes, ours: "Update File" in args["patch"] and ours["strategy"] == "exact",
    ),
    Difference(
        "patch",
        "diff",
        "Each file's part of a V4A diff ends in one newline, as git's does.",
        lambda args, hermes, ours: (
            args["mode"] == "patch"
            and ours["diff"] == hermes["diff"].replace("\n\n---", "\n---").rstrip("\n") + "\n"
        ),
    ),
    Difference(
        "patch",
        "diff on_disk",
        "An added file ends in a newline, and its diff has the hunk header that Hermes omits.",
        lambda args, hermes, ours: (
            ours["on_disk"] == {"new.txt": hermes["on_disk"]["new.txt"] + b"\n"}
            and ours["diff"].replace("@@ -0,0 +1,2 @@\n", "") == hermes["diff"] + "\n"
        ),
    ),
    Difference(
        "patch",
        "lint",
        "A move writes no content to check; Hermes reports on a file named `from -> to`.",
        lambda args, hermes, ours: "Move File" in args["patch"] and "lint" not in ours,
    ),
]

SEARCH_FILES = [
    Difference(
        "search_files",
        "truncated",
        "Results have one shape, so `truncated` is there when false.",
        lambda args, hermes, ours: "truncated" not in hermes and ours["truncated"] is False,
    ),
    Difference(
        "search_files",
        "matches",
        "Results have one shape, so `matches` is there when empty.",
        lambda args, hermes, ours: "matches" not in hermes and ours["matches"] == [],
    ),
    Difference(
        "search_files",
        "files",
        "Results have one shape, so a search for names has `files` when it is empty.",
        lambda args, hermes, ours: "files" not in hermes and ours["files"] == [],
    ),
    Difference(
        "search_files",
        "matches matches_format matches_text",
        "Results have one shape; Hermes changes to grouped text at five matches.",
        lambda args, hermes, ours: hermes["matches_text"] == grouped(ours["matches"]),
    ),
    Difference(
        "search_files",
        "total_count truncated next_offset hint",
        "The total covers all pages, and a cut page says so; Hermes stops counting in silence.",
        lambda args, hermes, ours: (
            hermes["total_count"] == args["limit"] == ours["next_offset"]
            and ours["total_count"] == 10
            and ours["truncated"]
        ),
    ),
    Difference(
        "search_files",
        "matches total_count",
        "Context lines are marked and not counted, so they cannot pass for matches.",
        lambda args, hermes, ours: (
            ours["total_count"] == 1
            and ours["matches"]
            == [
                row if args["pattern"] in row["content"] else row | {"context": True}
                for row in hermes["matches"]
            ]
        ),
    ),
    Difference(
        "search_files",
        "matches total_count",
        "Hidden files are searched: CI and tool settings live in them.",
        lambda args, hermes, ours: [row["path"] for row in ours["matches"]] == ["./.hidden"],
    ),
    Difference(
        "search_files",
        "hint",
        "An empty result says what was not searched.",
        lambda args, hermes, ours: hermes["total_count"] == 0 and "hint" in ours,
    ),
]

TERMINAL = [
    Difference(
        "terminal",
        "output",
        "Spaces on the first and last line stay, as they have a meaning in `git status -s`.",
        lambda args, hermes, ours: (hermes["output"], ours["output"]) == ("padded", "  padded  "),
    ),
    Difference(
        "terminal",
        "full_output_path truncation_note",
        "Output that was cut is kept whole in a file.",
        lambda args, hermes, ours: (
            "[OUTPUT TRUNCATED" in hermes["output"]
            and ours["full_output_path"]
            and ours["truncation_note"]
        ),
    ),
    Difference(
        "terminal",
        "output",
        "The marker counts toward the cap, and the cuts may fall a little apart from Hermes'.",
        lambda args, hermes, ours: cut_alike(hermes["output"], ours["output"]),
    ),
    Difference(
        "terminal",
        "output exit_code error status",
        "No command is refused for a word in it.",
        lambda args, hermes, ours: "uvicorn" in args["command"] and ours["output"] == "uvicorn",
    ),
    Difference(
        "terminal",
        "output error",
        "A `workdir` that cannot be entered is an error, since the command never ran.",
        lambda args, hermes, ours: (
            hermes["exit_code"] == 126 and args["workdir"] in ours["output"] and ours["error"]
        ),
    ),
    Difference(
        "terminal",
        "output",
        "`workdir` holds for one call; in Hermes it moves the session.",
        lambda args, hermes, ours: (
            args["command"] == "echo $PWD" and ours["output"] == "/workspace"
        ),
    ),
]

PROCESS = [
    Difference(
        "process",
        "output_preview",
        "`poll` gives only new output; Hermes repeats what `wait` has shown.",
        lambda args, hermes, ours: (
            (args["action"], hermes["status"], ours["output_preview"]) == ("poll", "exited", "")
        ),
    ),
    Difference(
        "process",
        "next_offset",
        "A page of the log says where to go on.",
        lambda args, hermes, ours: ours["next_offset"] == args["offset"] + args["limit"],
    ),
    Difference(
        "process",
        "exit_code",
        "`kill` gives the exit code, for which Hermes needs another call.",
        lambda args, hermes, ours: hermes["status"] == "killed" and ours["exit_code"] == -15,
    ),
    Difference(
        "process",
        "output",
        "A pty's output is cleaned like any other, so CRLF becomes LF.",
        lambda args, hermes, ours: ours["output"] == hermes["output"].replace("\r\n", "\n"),
    ),
]

EXECUTE_CODE = [
    Difference(
        "execute_code",
        "output stdout_bytes_captured stdout_bytes_omitted",
        "Cut output fills the cap; Hermes' tail depends on how the pipe was read.",
        lambda args, hermes, ours: (
            cut_alike(hermes["output"], ours["output"])
            and ours["stdout_bytes_captured"] == 50_000
            and ours["stdout_bytes_omitted"] == hermes["stdout_bytes_total"] - 50_000
        ),
    ),
    Difference(
        "execute_code",
        "output",
        "stderr is kept on success too: warnings go there.",
        lambda args, hermes, ours: ours["output"] == hermes["output"] + "\n--- stderr ---\nnote\n",
    ),
    Difference(
        "execute_code",
        "output",
        "The project's modules can be imported.",
        lambda args, hermes, ours: "import local" in args["code"] and ours["output"] == "ok\n",
    ),
]

TODO = [
    Difference(
        "todo",
        "revision",
        "As in later versions of Hermes, a number tells whether the list has changed.",
        lambda args, hermes, ours: isinstance(ours["revision"], int),
    ),
    Difference(
        "todo",
        "todos",
        "As in later versions of Hermes, an item keeps its `parent`.",
        lambda args, hermes, ours: (
            any("parent" in item for item in args["todos"]) and ours["todos"] == args["todos"]
        ),
    ),
    Difference(
        "todo",
        "todos",
        "As in later versions of Hermes, the item in progress moves ahead of pending ones.",
        lambda args, hermes, ours: (
            [item["status"] for item in hermes["todos"]] == ["pending", "in_progress"]
            and ours["todos"] == hermes["todos"][::-1]
        ),
    ),
    Difference(
        "todo",
        "error todos summary",
        "An item without an id cannot be merged; Hermes drops it in silence.",
        lambda args, hermes, ours: args["merge"] and "id" not in args["todos"][0] and ours["error"],
    ),
    Difference(
        "todo",
        "_warning",
        "Dropping the items past the 256th is not silent.",
        lambda args, hermes, ours: len(args["todos"]) > 256 and ours["_warning"],
    ),
]

DIFFERENCES = (
    READ_FILE + WRITE_FILE + PATCH + SEARCH_FILES + TERMINAL + PROCESS + EXECUTE_CODE + TODO
)
