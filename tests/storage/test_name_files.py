import pytest

import tf1_restore as tr
from tests.support.planning import plan, problem, taken
from tf1_restore.storage.name_files import read_mapping, read_vocabulary


def written(tmp_path, content):
    (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / "f"


@pytest.mark.parametrize(
    "content",
    [
        "a/w,007\né,1e3\n",
        "\ufeffold name;new name\r\n a/w ; 007 ;;\r\n;;\r\n\r\né;1e3",
        "new,old\n007,a/w\n1e3,é\n",
        "a/w,007\né,1e3\n".encode("utf-16-le"),
        "sep=;\na/w;007\né;1e3",
        "Source\tTarget\ra/w\t007\ré\t1e3\r".encode("utf-16"),
        '"from","to"\n"a/w:0", "007"\n“é”,“1e3”\n',
        "# note\na/w -> 007  # why\né\u00a0  1e3\na/w = 007\n",
        "a/w: 007\n'é' => '1e3'",
    ],
)
def test_a_mapping_as_people_save_it(tmp_path, content):
    assert read_mapping(written(tmp_path, content)).rows == {"a/w": "007", "é": "1e3"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\nc\n", "line 2: expected two names"),
        ("a,b,c\n", "line 1.*found 3"),
        ("a,b\n\na,c\n", "b on line 1 and c on line 3"),
        ("old,new,remarks\n", "no rows"),
        ("a,b\né,c".encode("cp1252"), "line 2: the text is not UTF-8"),
    ],
)
def test_an_unclear_mapping_names_the_line(tmp_path, content, message):
    with pytest.raises(tr.CheckpointError, match=message):
        read_mapping(written(tmp_path, content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_tokens_are_exact_text(tmp_path, encoding, ending):
    tokens = ("#", " ", "a", "a ", "A", '"', "1.0", "1", "\u2028", "\x85", "a,b", "nan")
    assert (
        read_vocabulary(written(tmp_path, (ending.join(tokens) + ending * 2).encode(encoding)))
        == tokens
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nb\na\n", "line 1 and line 3"),
        ("a\n\nb\n", "line 2 is blank"),
        ("\n", "empty"),
        ("a \nb \n", "spaces"),
    ],
)
def test_an_unclear_vocabulary_is_an_error(tmp_path, content, message):
    with pytest.raises(tr.CheckpointError, match=message):
        read_vocabulary(written(tmp_path, content))


@pytest.mark.parametrize(
    "content",
    [
        "old,new,Remarks\na,b,first layer\nc,d,\n,,\n",
        'No.;New name;Old name;Remarks\r\n1;b;a;"two\r\nlines; here"\r\n# note\r\n2; d ; c\r\n',
        "old\tRemarks\tnew\na\t\tb\nc\tsee #4, below\td\n",
        "old,new,Remarks\na,b,moved, then renamed\nc,d\n",
        '"old" , "new" , "Remarks"\n"a" , "b" , "x"\n"c" , "d" , ""\n',
        "old  new  remarks\na    b    first layer\nc    d\n",
    ],
)
def test_a_heading_picks_the_names_from_further_columns(tmp_path, content):
    assert read_mapping(written(tmp_path, content)).rows == {"a": "b", "c": "d"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("old,new,Remarks\na,b,\nc,,dropped\n", "line 3: expected two names"),
        ('old,new,Remarks\na,b,"open\nc,d,\n', "line 2: .*quote"),
        ("Remarks,old,new\none, two,a,b\n", "line 2: .*more cells"),
    ],
)
def test_an_unclear_row_among_further_columns(tmp_path, content, message):
    with pytest.raises(tr.CheckpointError, match=message):
        read_mapping(written(tmp_path, content))


def test_a_first_line_that_names_a_tensor_is_a_row(tmp_path):
    path = written(tmp_path, "old_var,new_var\na,b\n")
    assert plan("new_var b", "old_var a", rename_file=path).origins["new_var"] == "old_var"
    assert taken("b", "a", rename_file=path) == "b"
    assert (
        taken("new_var", "old_var", rename_file=written(tmp_path, "old_var,new_var")) == "new_var"
    )
    path = written(tmp_path, "old,new\nsource,target\n")
    assert taken("target", "source", rename_file=path) == "target"
    path = written(tmp_path, "target,source\nb,a\n")
    assert "swaps the columns, or a row" in problem("b", "a target", rename_file=path)
