import pytest

from npufleet.errors import FileError, ModelError
from npufleet.text.textfile import read_text, read_text_or_empty

TEXT = "person\ncafé\n時計 and more\n"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends_give_the_same_text(tmp_path, encoding, end):
    (tmp_path / "f").write_bytes(TEXT.replace("\n", end).encode(encoding))
    assert read_text(tmp_path / "f") == TEXT


def test_joined_files_lose_each_mark(tmp_path):
    (tmp_path / "f").write_bytes(TEXT.encode("utf-8-sig") * 2 + b"\x1a")
    assert read_text(tmp_path / "f") == TEXT * 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a\r\ncafé\r\n".encode("cp1252"), "f:2: .*legacy encoding"),
        ("a\nb\n時計".encode("shift_jis"), "f:3: .*legacy encoding"),
        ("abc".encode("utf-16")[:-1], "UTF-16-LE; the file is damaged"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text file"),
        (b"\x1c\0\0\0TFL3\0\0\0\0", "not a text file"),
        ("a\ncafé".encode("utf-8-sig")[:-1], "f:2: "),
        (b"\0" * 64, "not a text file"),
        (b"x" * 101, "over the limit"),
    ],
)
def test_what_cannot_be_read_names_the_cause(tmp_path, data, message):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(ModelError, match=message):
        read_text(tmp_path / "f", ModelError, max_bytes=100)


@pytest.mark.parametrize(("name", "message"), [("nothing", "no such file"), ("", "is a folder")])
def test_what_is_no_file(tmp_path, name, message):
    with pytest.raises(FileError, match=message):
        read_text(tmp_path / name)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ("Host a\n".encode("utf-16"), "Host a\n"),
        ("Host a\n".encode("utf-8-sig"), "Host a\n"),
        ("# café\nHost a\n".encode("cp1252"), "# caf\ufffd\nHost a\n"),
        (b"\0" * 8 + b"\nHost a\n", "\nHost a\n"),
        (None, ""),
    ],
)
def test_damage_to_one_of_sshs_files_spoils_only_its_line(tmp_path, data, text):
    if data:
        (tmp_path / "f").write_bytes(data)
    assert read_text_or_empty(tmp_path / "f") == text
