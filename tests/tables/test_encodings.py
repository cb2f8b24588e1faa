"""Text gives the same names and categories in every encoding, wherever its first accent comes."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_files import save

import manyview as mv
from manyview.io.tables import text_file
from manyview.io.tables.files import open_table
from manyview.options.tables import TableOptions


def cells(path, **options):
    table = open_table(path, TableOptions(**options))
    return table.names, table.load().texts(table.names[0]).tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("word", ["CO₂", "a → b", "✓", "Größe", "温度", "📈"])
def test_unicode_is_read_as_written(tmp_path, word, encoding):
    content = "\ufeff" * (encoding == "utf-16-be") + f"state,{word}\r\n{word},1.5\r\nok,2\r\n"
    assert cells(save(tmp_path, content, encoding=encoding)) == (["state", word], [word, "ok"])


@pytest.mark.parametrize("name", ["late.csv", "late.csv.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_first_accent_late_in_a_large_file(tmp_path, encoding, name):
    content = ("place,x\n" + f"{'Bern' * 50},1.5\n" * 25_000 + "Zürich €,2\n").encode(encoding)
    (path := tmp_path / name).write_bytes(gzip.compress(content, 1) if name.endswith("gz") else content)
    batches = list(open_table(path, TableOptions()).batches())
    assert len(batches) > 1
    assert batches[-1]["place"][-1].as_py() == "Zürich €"


@pytest.mark.parametrize(("encoding", "word"), [("cp1251", "насос"), ("shift_jis", "ポンプ"), ("utf-16-le", "✓")])
def test_the_encoding_option(tmp_path, encoding, word):
    content = f"state,x\n{word},1.5\nok,2\n"
    assert cells(save(tmp_path, content, encoding=encoding), encoding=encoding)[1] == [word, "ok"]
    # A model keeps the option, and a later file may be UTF-8.
    assert cells(save(tmp_path, content), encoding=encoding)[1] == [word, "ok"]


def test_text_in_no_known_encoding_is_refused(tmp_path, monkeypatch):
    with pytest.raises(mv.InputError, match="name its `encoding`"):
        mv.read(save(tmp_path, "state,x\nポンプ、,1\nok,2\n", encoding="shift_jis"))
    with pytest.raises(mv.InputError, match="`encoding` takes a name"):
        mv.read(tmp_path / "data.csv", encoding="klingon")
    monkeypatch.setattr(text_file, "CHUNK_BYTES", 20)
    (tmp_path / "mixed.csv").write_bytes("a,x\né,1\n".encode() + b"e,1\n" * 10**5 + "é,2\n".encode("cp1252"))
    with pytest.raises(mv.InputError, match="all in UTF-8"):
        list(text_file.TextFile(tmp_path / "mixed.csv", None).chunks(2**16))


@given(
    lines=st.lists(st.sampled_from(["a,1", "é₂,2", '"x\ny",3', '"""",4', ""]), min_size=1, max_size=20),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
    size=st.integers(3, 30),
)
def test_chunks_are_whole_records_with_their_line_numbers(tmp_path_factory, lines, end, encoding, size):
    content = "".join(f"{line}\n" for line in lines)
    path = save(tmp_path_factory.mktemp("chunks"), content.replace("\n", end), encoding=encoding)
    seen = ""
    for chunk in text_file.TextFile(path, None).chunks(size):
        assert chunk.first_line == seen.count("\n") + 1
        assert chunk.text.count('"') % 2 == 0
        seen += chunk.text
        assert chunk.last == (seen == content)
    assert seen == content


def test_files_joined_end_to_end_each_with_a_byte_order_mark(tmp_path):
    data = mv.read(save(tmp_path, "\ufeffa,b\n1,2\n\ufeffa,b\n3,4\n"))
    assert data.views["table"].tolist() == [[1, 2], [3, 4]]
