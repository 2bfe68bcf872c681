import pytest

from app.protocol.paths import printable, relative_path


@pytest.mark.parametrize(("given", "path"), [("a", "a"), ("./a//b/", "a/b"), ("a/../b", "b"), ("..a/ b", "..a/ b")])
def test_a_path_is_normalised(given, path):
    assert relative_path(given) == path


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("/etc/passwd", "absolute"),
        ("a/../../b", "leaves the workspace"),
        ("a\0b", "NUL"),
        ("", "empty"),
        ("a/..", "empty"),
        ("é" * 128, "too long"),
        ("a/" * 2048, "too long"),
        ("\ud800", "Unicode"),
    ],
)
def test_a_bad_path_is_refused_with_its_cause(given, cause):
    with pytest.raises(ValueError, match=cause):
        relative_path(given)


def test_bytes_that_are_not_utf8_print_as_escapes():
    assert printable("é\udcff") == "é\\xff"
