"""read_file: true counts, paging, encodings, and what it refuses."""

import base64
import json
import os
import struct

import pytest
from harness import write


def test_lines_are_counted_truly(host, pen):
    for stored, content, total in [
        ("one\ntwo\n", "1|one\n2|two", 2),
        ("one\ntwo", "1|one\n2|two", 2),
        ("a\r\n\r\n", "1|a\r\n2|\r", 2),
        ("", "", 0),
    ]:
        host.write("f.txt", stored)
        assert pen.call("read_file", path="f.txt") == {
            "content": content,
            "total_lines": total,
            "file_size": len(stored),
            "truncated": False,
            "is_binary": False,
            "is_image": False,
        }


@pytest.mark.parametrize("width", [1, 300])
def test_pages_give_the_whole(host, pen, width):
    lines = [f"{n}{'é' * width}" for n in range(1, 4502)]
    host.write("f.txt", "\n".join(lines))
    rows, offset = [], 1
    while offset:
        page = pen.call("read_file", path="f.txt", offset=offset, limit=9999)
        assert page["total_lines"] == len(lines)
        assert len(page["content"]) <= 100_000 and page["content"].count("\n") < 2000
        rows += page["content"].split("\n")
        offset = page.get("next_offset")
        assert page["truncated"] == bool(offset)
        assert ("truncated_by" in page) == (page["truncated"] and width > 1)
    assert rows == [f"{n}|{line}" for n, line in enumerate(lines, 1)]


def test_bounds_and_long_lines(host, pen):
    host.write("f.txt", "é" * 100_000 + "\nend\n")
    first = pen.call("read_file", path="f.txt", offset=-4, limit=-1)
    assert first["content"] == "1|" + "é" * 2000 + "... [truncated]"
    past = pen.call("read_file", path="f.txt", offset=99)
    assert (past["content"], past["total_lines"], past["truncated"]) == ("", 2, False)
    assert "past the end" in past["hint"]


def test_encodings(host, pen):
    text = "café\nend\n"
    stored = [text.encode(name) for name in ("latin-1", "utf-16-le", "utf-16-be")]
    stored += [("\ufeff" + text).encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be")]
    for content in stored:
        host.write("f.dat", content)
        assert pen.call("read_file", path="f.dat")["content"] == "1|café\n2|end", content


def test_what_is_not_text_is_an_error(host, pen):
    host.write("a.txt", bytes(range(256)))
    os.mkfifo(host.workspace / "pipe")
    os.symlink("loop", host.workspace / "loop")
    assert pen.call("read_file", path="a.txt")["is_binary"]
    for path, cause in [
        ("a.txt", "binary"),
        ("pipe", "regular files"),
        (".", "folder"),
        ("loop", "loop of links"),
        ("/dev/zero", "cannot read"),
        ("/proc/self/status", "cannot read"),
        ("/proc/self/fd/0", "cannot read"),
    ]:
        result = pen.call("read_file", path=path)
        assert cause in result["error"] and result["content"] == "", path


def test_a_missing_file_names_its_readable_neighbours(host, pen):
    for name in ("src/main.rs", "src/other.py", ".env", ".env.example"):
        host.write(name, "x")
    assert pen.call("read_file", path="src/main.py")["similar_files"] == ["src/main.rs"]
    assert pen.call("read_file", path="src/mian.rs")["similar_files"] == ["src/main.rs"]
    assert pen.call("read_file", path=".en")["similar_files"] == [".env.example"]


def test_a_denial_holds_by_name_and_by_target(host, backend):
    host.write("real/.env", "made-up")
    host.write("plain.txt", "made-up")
    os.symlink("real/.env", host.workspace / "alias")
    os.symlink("plain.txt", host.workspace / ".env")
    os.symlink("gone/.env", host.workspace / "dangling")
    paths = ["real/.env", "alias", ".env", "real/../.env"]
    refusing = host.session()
    for path in [*paths, "gone/.env", "dangling"]:
        result = refusing.call("read_file", path=path)
        assert result["denied"]["access"] == "read" and "made-up" not in str(result), path
    lifted = host.session(*host.policy('[filesystem]\nexcept = ["**/.env"]'))
    for path in paths:
        assert lifted.call("read_file", path=path)["content"] == "1|made-up", path


def test_an_ungranted_path_is_refused_whether_or_not_it_exists(host):
    there = write(host.outside / "a.txt", "text")
    for path in (there, host.outside / "a.md"):
        result = host.call("read_file", path=str(path))
        assert result["denied"]["target"] == str(path) and "similar_files" not in result
    granted = host.policy(f'[filesystem]\nread = ["{host.outside}"]')
    assert host.call("read_file", *granted, path=str(there))["content"] == "1|text"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_notebook_is_paged_as_text(host, encoding):
    outputs = [
        {"output_type": "stream", "text": ["é\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'k'", "traceback": []},
    ]
    cells = [
        {"cell_type": "markdown", "source": "Title"},
        {"cell_type": "code", "source": ["a = 1\n", "f(a)"], "outputs": outputs},
    ]
    host.write("n.ipynb", json.dumps({"cells": cells}, ensure_ascii=False).encode(encoding))
    pen = host.session()
    first = pen.call("read_file", path="n.ipynb", limit=4)
    rest = pen.call("read_file", path="n.ipynb", offset=first["next_offset"])
    assert first["extracted_document"] and first["total_lines"] == 12 and not rest["truncated"]
    assert first["content"] == "1|# %% cell 1 [markdown]\n2|Title\n3|# %% cell 2 [code]\n4|a = 1"
    assert rest["content"] == (
        "5|f(a)\n6|# %% output of cell 2\n7|é\n8|# %% output of cell 2\n9|<Figure>\n"
        "10|[image/png not shown]\n11|# %% output of cell 2\n12|KeyError: 'k'"
    )


@pytest.mark.parametrize("text", ['{"cells": [', "<<<<<<< HEAD", '{"worksheets": []}'])
def test_a_broken_notebook_is_plain_text(host, text):
    host.write("n.ipynb", text)
    result = host.call("read_file", path="n.ipynb")
    assert result["content"] == f"1|{text}" and "extracted_document" not in result
    assert "notebook" in result["_warning"]


def test_an_image_is_told_by_content(host, pen):
    for mime_type, head in [
        ("image/png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"),
        ("image/jpeg", b"\xff\xd8\xff\xe0\0\x10JFIF\0"),
        ("image/gif", b"GIF89a\1\0\1\0"),
        ("image/webp", b"RIFF\x1a\0\0\0WEBPVP8L"),
    ]:
        stored = head + bytes(range(256))
        host.write("picture.txt", stored)
        reply = pen.request("tools/call", name="read_file", arguments={"path": "picture.txt"})
        text, image = reply["content"]
        result = json.loads(text["text"])
        assert result["is_image"] and "base64_content" not in result
        assert (image["mimeType"], base64.b64decode(image["data"])) == (mime_type, stored)
    host.write("words.gif", "GIF89a is a format")
    assert pen.call("read_file", path="words.gif")["content"] == "1|GIF89a is a format"


def test_an_image_has_a_size_limit(host):
    stored = b"\x89PNG\r\n\x1a\n".ljust(3_750_000, b"\0")
    host.write("a.png", stored)
    assert base64.b64decode(host.call("read_file", path="a.png")["base64_content"]) == stored
    host.write("a.png", stored + b"\0")
    assert "scaled down" in host.call("read_file", path="a.png")["error"]


def test_a_cut_line_is_declared(host, pen):
    host.write("a.txt", "short\n" + "x" * 5000 + "\n")
    result = pen.call("read_file", path="a.txt")
    assert result["truncated_lines"] and "line 2" in result["hint"]
    assert "truncated_lines" not in pen.call("read_file", path="a.txt", limit=1)


def test_lines_that_end_in_cr_are_lines_to_every_file_tool(host, pen):
    for encoding in ("utf-8", "utf-16", "latin-1"):
        path = host.write("a.txt", "é\rtwo\rthree\r".encode(encoding))
        page = pen.call("read_file", path="a.txt")
        assert (page["content"], page["total_lines"]) == ("1|é\n2|two\n3|three", 3)
        [match] = pen.call("search_files", pattern="^two$")["matches"]
        assert (match["line"], match["content"]) == (2, "two")
        pen.call("patch", path="a.txt", old_string="é\ntwo", new_string="é\n2\nb")
        pen.call("patch", patch="*** Update File: a.txt\n b\n-three\n+3\n")
        assert path.read_bytes().decode(encoding) == "é\r2\rb\r3\r"
        pen.call("write_file", path="a.txt", content="é\nc\n")
        assert path.read_bytes().decode(encoding) == "é\rc\r"
        pen.call("write_file", path="a.txt", content="é\r\nc\r\n")
        assert path.read_bytes().decode(encoding) == "é\r\nc\r\n"


def test_an_image_with_too_long_a_side_is_refused(host, pen):
    def headers(width, height):
        webp = b"RIFF\0\0\0\0WEBPVP8"
        yield b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">IIBB", width, height, 8, 2)
        yield b"GIF89a" + struct.pack("<HH", width, height)
        yield b"\xff\xd8\xff\xe0\0\4ab\xff\xc2\0\x11\x08" + struct.pack(">HH", height, width)
        yield webp + b" " + bytes(7) + b"\x9d\x01\x2a" + struct.pack("<HH", width, height)
        yield webp + b"L\0\0\0\0\x2f" + struct.pack("<I", width - 1 | height - 1 << 14)
        yield webp + b"X" + bytes(8) + struct.pack("<HxHx", width - 1, height - 1)

    for fits, tall in zip(headers(8, 8000), headers(8, 9000), strict=True):
        host.write("fits", fits + bytes(99))
        host.write("tall", tall + bytes(99))
        assert pen.call("read_file", path="fits")["is_image"]
        assert "8×9000" in pen.call("read_file", path="tall")["error"]


def test_a_name_that_only_looks_the_same_is_pointed_to(host, pen):
    for stored, typed in [
        ("Shot 9.41\u202fAM.txt", "Shot 9.41 AM.txt"),
        ("re\u0301sume\u0301 e\u0301te\u0301.md", "résumé été.md"),
        ("Ann’s cafe\u0301/a.txt", "Ann's café/a.txt"),
    ]:
        path = host.write(stored, "found")
        [similar] = pen.call("read_file", path=typed)["similar_files"]
        assert host.workspace / similar == path
        edit = pen.call("patch", path=typed, old_string="a", new_string="b")
        assert edit["similar_files"] == [similar]
        assert stored in pen.call("search_files", pattern="a", path=typed)["error"]
        assert "looks the same" in pen.call("write_file", path=typed, content="")["_warning"]
