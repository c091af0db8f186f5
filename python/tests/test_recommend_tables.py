"""Tables as people save them, and the guesses about their columns."""

import datetime
import json

import numpy as np
import pytest
from text_models import tiny_model

from gogpu.recommend import build

CLEAN = """id,title,genres,price
1,Café table,Home > Tables,1250.5
2,"Robot, ""walking""\",Toys > Robots|Science,35
3,"Two
lines",,
"""
ITEMS = {
    1: ["Café table", "Home > Tables", 1250.5],
    2: ['Robot, "walking"', "Toys > Robots|Science", 35],
    3: ["Two\nlines", None, None],
}
SEMICOLONS = CLEAN.replace(",", ";").replace("Robot;", "Robot,").replace("1250.5", "1.250,5")
TABS = CLEAN.replace(",", "\t").replace("Robot\t", "Robot,")
OBJECTS = [dict(zip(("id", "title", "genres", "price"), (id, *row), strict=True)) for id, row in ITEMS.items()]
LINES = "".join(json.dumps(row) + "\n" for row in OBJECTS)

SAVED = {
    "clean": CLEAN,
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16 with tabs": TABS.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "semicolons": SEMICOLONS,
    "sep=": "sep=;\n" + SEMICOLONS,
    "title": "Our items, by id\n\n" + SEMICOLONS,
    "padded titles": "Items,,,\nExported:,2024-01-05,,\n,,,\n" + CLEAN,
    "title with a comma": "Spring, summer\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2,", "\n\n,,,\n2,") + ",,,\n\n",
    "header case": CLEAN.replace("id,title,genres,price", " ID , Title ,GENRES,Price"),
    "empty columns": CLEAN.replace("price\n", "price,,\n").replace("35\n", "35,,\n"),
    "short row": CLEAN.replace('lines",,', 'lines"'),
    "two files joined": CLEAN.replace("\n2,", "\nid,title,genres,price\n2,"),
    "footer": CLEAN + "Total,,,1285.5\n\nThree rows in all\n",
    "currency": CLEAN.replace("1250.5", '"$1,250.50"').replace("35", "$35").replace('lines",,', 'lines",,#N/A'),
    "ids as floats": CLEAN.replace("\n1,", "\n1.0,").replace("\n2,", "\n2.0,").replace("\n3,", "\n3.0,"),
    "Markdown": f"```csv\n{CLEAN}```\n",
    "JSON Lines": "\ufeff# exported\n" + LINES.replace("\n", "\r\n\r\n"),
    "NaN in JSON": LINES.replace('"price": null', '"price": NaN'),
    "JSON array": json.dumps(OBJECTS, indent=1),
    "JSON from a service": json.dumps({"page": {"next": None}, "products": OBJECTS, "errors": []}),
    "JSON from a service, indented": json.dumps({"count": 3, "products": OBJECTS}, indent=1),
}


@pytest.fixture
def read(tmp_path):
    def read(contents, rows=3, **options):
        if isinstance(contents, (str, bytes)):
            (tmp_path / "items").write_bytes(contents.encode() if isinstance(contents, str) else contents)
            contents = tmp_path / "items"
        return build(contents, vectors=np.eye(rows), device="cpu", neighbors=0, **options)

    return read


def assert_clean(rec):
    assert {id: list(rec[id].values()) for id in rec} == ITEMS
    info = rec.info
    assert (info.id_column.lower(), info.category_column.lower(), info.categories) == ("id", "genres", 3)
    assert [name.lower() for name in info.text_columns] == ["title", "genres"]
    assert rec.recommend(liked=3, where={"genres": "toys", "price": {"$lt": 100}}).ids == [2]
    assert rec.recommend(liked=3, where={"genres": ["Science|Toys > Robots", "Home|Toys"]}).ids == [2]


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, name):
    assert_clean(read(SAVED[name]))


def test_other_encodings_are_named(read):
    data = "id;name\n1;Кот\n2;Пёс\n3;Ёж\n".encode("cp1251")
    assert "was read as Windows-1252" in str(read(data))
    assert read(data, encoding="cp1251").column("name") == ["Кот", "Пёс", "Ёж"]
    for encoding in ("utf-8", "unheard-of"):
        with pytest.raises(ValueError, match=f"cannot read .* as '{encoding}'"):
            read(data, encoding=encoding)
    assert read("name\né\n".encode() + b"\xe9\ne\n").column("name") == ["é", "é", "e"]


def test_objects_read_as_files_do(read):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(OBJECTS)
    for source in (OBJECTS, iter(OBJECTS), frame, frame.set_index("id"), frame.convert_dtypes(), frame.to_dict("list")):
        assert_clean(read(source))
    dates = {"day": pandas.to_datetime(["2024-01-05", None, "2023-02-01"]), "tags": [("a", "b"), np.array(["c"]), []]}
    for source in (pandas.DataFrame(dates), {**dates, "day": dates["day"].to_numpy()}):
        rec = read(source)
        assert rec.column("tags") == [["a", "b"], ["c"], None]
        assert rec.recommend([1, 1, 1], where={"day": {"$gte": datetime.date(2024, 1, 1)}}).ids == [0]


@pytest.mark.parametrize(
    ("source", "ids"),
    [
        ("sku\n007\n7\n-1\n", ["007", "7", "-1"]),
        ('id,n\n="007",1\n1.50,2\n1e3,3\n', ["007", "1.50", "1e3"]),
        ("id\n0\n-5\n123456789012345\n", [0, -5, 123456789012345]),
        ("id\n1\n2\n12345678901234567890\n", ["1", "2", "12345678901234567890"]),
        ({"id": [1, 2**63, 2**63 + 1]}, [1, 2**63, 2**63 + 1]),
        ({"id": ["1", "2", "é\"'"]}, ["1", "2", "é\"'"]),
        ({"id": np.array([1.0, 2.0, 3.0])}, [1, 2, 3]),
        ("title\nOne, two\nThree\nFour\n", [0, 1, 2]),
    ],
    ids=str,
)
def test_ids_come_back_as_they_were_written(read, source, ids):
    rec = read(source)
    assert [(id, type(id)) for id in rec.ids()] == [(id, type(id)) for id in ids]
    assert rec.recommend(liked=[ids[0]], exclude=[ids[1]]).ids == [ids[2]]
    assert rec.recommend([1, 1, 1], where={"id": ids[1]}).ids == [ids[1]]


def test_quotes_that_were_never_escaped_stay_text(read):
    assert read('id\tname\n1\t12" single\n2\t"Heroes" (live)\n3\tEnd"\n').column("name") == [
        '12" single',
        '"Heroes" (live)',
        'End"',
    ]


@pytest.mark.parametrize(
    ("header", "roles"),
    [
        ("book_id,author_id,Book Title,blurb", ("book_id", ["Book Title", "blurb"], None)),
        ("paid,description,name,Department", ("row", ["name", "description", "Department"], "Department")),
        ("SKU,id,tags,category", ("id", ["tags", "category"], "category")),
        ("Handle,k,Title,Body (HTML)", ("row", ["Title", "Body (HTML)"], None)),
        ("k,productId,first,second", ("productId", ["first", "second"], None)),
    ],
)
def test_columns_are_guessed(read, header, roles):
    info = read(header + "".join(f"\n{row},{row},some words,more words" for row in range(3))).info
    assert (info.id_column, info.text_columns, info.category_column) == roles


def test_sentences_are_embedded_whatever_their_column_is_called(read):
    story = "A robot wakes up in a shop and walks home"
    rows = {"title": ["Tin"] * 3, "director": ["Some One"] * 3, "story": [story] * 3}
    assert read(rows).info.text_columns == ["title", "story"]


def test_markup_is_not_embedded():
    words = "Robots & trains for all"
    page = '<style>p {color: red}</style><P class="a">Robots &amp;<br/><b>trains</b> for all</P>'
    rec = build([words, page, "a <robot> or not", "a or not"], encoder=tiny_model(), device="cpu", dtype="float32")
    vectors = rec.vectors()
    np.testing.assert_allclose(vectors[0], vectors[1], atol=1e-6)
    assert not np.allclose(vectors[2], vectors[3], atol=1e-6)
    assert rec[1]["text"] == page


def test_lists_that_pandas_saved_are_categories(read):
    rec = read("""id,genres\n1,"['Drama', ""Children's""]"\n2,['Drama']\n3,[]\n""")
    for value, ids in [("drama", [1, 2]), ("Children's", [1]), (None, [3]), (rec[1]["genres"], [1]), ("[]", [3])]:
        assert rec.recommend([1, 1, 1], where={"genres": value}).ids == ids


def test_columns_can_be_chosen(read):
    text = 'id,code,genres,kinds\n1,a,x,"1,2"\n1,b,y,2\n1,c,z,3\n'
    rec = read(text, id_column="Code", category_column="kinds", category_separator=",", text_columns="genres")
    assert rec.recommend([1, 1, 1], where={"kinds": "2"}).ids == ["a", "b"]
    assert read(text, id_column="", category_column="").info.to_dict().items() >= {("category_column", None)}


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("id;n\n1;1,250\n2;3\n3;4\n", '"1,250" is read as 1.250'),
        ('id,n\n1,"1,250"\n2,3\n3,4\n', '"1,250" is read as 1250'),
        ("id,n\n1,5\n2,about 6\n3,7.5\n", '"n" is text, not numbers, because of "about 6" on line 3'),
        ('id,genres\n1,"a, b"\n2,"b, c"\n3,c\n', "set category_separator"),
        ('id,genres\n1,"a > b, c"\n2,a > b\n3,d\n', "set category_separator"),
        (SAVED["footer"], 'skipped a footer from line 6 on: "Total'),
    ],
)
def test_guesses_are_reported(read, text, note):
    assert note in str(read(text))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('Title\n\nid,t\n7,"a\nb"\n8,c\n7,d\n', 'duplicate ids: "7" on line 4 and line 7'),
        ({"id": [1] * 9}, '"1" on row 0 and row 5; and 3 more'),
        ("title,author_id\na,1\nb,1\n", "duplicate ids: .* choose one with id_column"),
        ('{"id": {"0": 1}, "title": {"0": "a"}}', 'orient="records"'),
        ('{"items": [\n{"id": 1},\n{"id": 1}]}', "on line 2 and line 3"),
        ("id,t\n1,a\n,b\n", 'line 3 has no id in the column "id"'),
        ("id,t\n1,a\n2,b,c\n3,d\n", "line 3 has 3 cells, but the header on line 1 has 2"),
        ('id,t\n1,"a\n2,b\n3,"c"\n', "line 2 opens a quote"),
        ("1,Toy Story,Comedy\n2,Heat,Crime\n", 'expected a header .* line 1 starts with "1"'),
        ("1::Rain (1995)::Drama|Crime\n2::Sun (1996)::Comedy\n", 'no header and is split by "::"'),
        ("id,t,t\n1,a,b\n", 'two columns named "t"'),
        ("t,a_id,b_id\nx,1,2\ny,3,4\n", 'any of "a_id", "b_id" could be the id column: choose one with id_column'),
        ("id,genre,genres\n1,a,b\n", "could be the category column"),
        ("", "no rows"),
        ("id,t\n", "no rows"),
        ([], "no rows"),
        (b"PK\x03\x04\x00\x00", "a workbook"),
        ('{"id": 1}\n{"id": 2,\n', "line 2 is not a whole JSON object"),
        ('{"id": 1}}\n{"id": 2}\n', "line 1 is not a whole JSON object"),
        ('{"id": 1}\n[2]\n', "line 2: expected a JSON object"),
        ({"id": [1, 2], "t": [1]}, 'the column "t" has 1 values'),
        (",".join(f"c{i}" for i in range(1100)), "at most .* 1024 columns"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_tables_name_the_cause(read, source, words):
    with pytest.raises(ValueError, match=words):
        read(source)


def test_dates_in_another_order_are_not_compared_as_text(read):
    with pytest.raises(ValueError, match='as YYYY-MM-DD, got "05/01/2024"'):
        read("id,day\n1,\n2,05/01/2024\n3,\n").recommend(liked=1, where={"day": {"$lt": "2024-02-01"}})


def test_times_compare_whether_a_t_or_a_space_comes_first(read):
    rec = read("id,at\n1,2024-01-05 10:00:00\n2,2024-01-05T09:00:00\n3,2024-01-06\n")
    for bound in (datetime.datetime(2024, 1, 5, 9, 30), "2024-01-05 09:30"):
        assert rec.recommend([1, 1, 1], where={"at": {"$gte": bound}}).ids == [1, 3]


def test_filters_on_a_column_of_another_kind(read):
    rec = read("id,stocked,price\n1,yes,\n2,no,\n3,yes,\n")
    assert rec.recommend(liked=1, where={"price": {"$lt": 5}}).ids == []
    with pytest.raises(ValueError, match='expected a string, such as "yes", got true'):
        rec.recommend(liked=1, where={"stocked": True})


def test_what_is_not_a_table_is_refused_quickly(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(3 << 30)
    for source, error, words in [
        (tmp_path / "huge", ValueError, "at most 2.00 GiB"),
        (tmp_path, ValueError, "got a folder"),
        (tmp_path / "absent", FileNotFoundError, "absent"),
        (7, TypeError, "a path, a DataFrame or a list of dicts, got int"),
    ]:
        with pytest.raises(error, match=words):
            build(source)


def test_interactions_read_as_catalogues_do(read, tmp_path):
    events = tmp_path / "events"
    events.write_bytes("Ratings\r\n\r\nUser Id;Item;Rating\r\nÅsa;1;4,5\r\nÅsa;2;1\r\n".encode("cp1252"))
    rec = read(CLEAN, interactions=events)
    assert rec.recommend(user="Åsa") == rec.recommend(liked=1, exclude=2)
    for text, words in [
        ("who,item\n1,1\n", "looks like the user column: choose one with user_column"),
        ("user,order_id,thing\n1,1,3\n", "looks like the item column"),
        ("id,user_id,book_id\n1,1,3\n", 'any of "book_id", "id" could be the item column'),
        ("user,item\n1,9\n", 'no row has a user and an item of the catalogue, whose ids are like "1"'),
        ("user,item,rating\n1,1,good\n", 'numbers in the column "rating", got "good" on line 2'),
    ]:
        events.write_text(text)
        with pytest.raises(ValueError, match=words):
            read(CLEAN, interactions=events)
    with pytest.raises(ValueError, match="columns of the interactions, but none were given"):
        read(CLEAN, user_column="who")


@pytest.mark.parametrize(
    ("header", "late", "early"),
    [
        ("timestamp", "2024-03-01 10:00:00 UTC", "2024-01-01 11:00:00 UTC"),
        ("created_at", "2024-03-01 10:00:00.5+00", "2024-03-01 11:00:00+02"),
        ("time", "2024-03-01 10:00:00 -0500", ""),
        ("date,time", "2024/03/01,10:00", "2024/01/01,11:00"),
    ],
)
def test_a_users_last_word_counts(read, tmp_path, header, late, early):
    events = tmp_path / "events"
    events.write_text(f"user_id,book_id,rating,{header}\nann,1,5,{late}\nann,1,1,{early}\nann,2,3,{late}\n")
    rec = read(CLEAN, interactions=events)
    assert rec._read("likes") == [[[0]], [[1]]]  # the rows that she likes, and her others
    assert "says which are the latest" in rec.info.notes[-1]
