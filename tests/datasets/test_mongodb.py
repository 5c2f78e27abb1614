"""Both dumps, through a real mongod and archives written by the real mongodump."""

import gzip
import socket
import subprocess

import pymongo
import pytest

from tests.datasets.mongodb import PASSWORD, USER, find_tools, running_server
from tests.datasets.sources import archive_bytes, goodnews_dump, nytimes_dump, snapshot

DUMPS = {"goodnews": ("goodnews", goodnews_dump), "nytimes800k": ("nytimes", nytimes_dump)}


def address_of(host, password=PASSWORD):
    return f"mongodb://{USER}:{password}@{host}"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with running_server(find_tools()[0], tmp_path_factory.mktemp("mongod")) as host:
        with pymongo.MongoClient(address_of(host)) as client:
            for database, dump in DUMPS.values():
                for name, documents in dump().items():
                    client[database][name].insert_many(documents)
            # More than a batch of a cursor, and more than a block of an archive.
            many = [{"_id": f"x{n}", "filler": bytes(10_000)} for n in range(2000)]
            client.nytimes.articles.insert_many(many)
            last = nytimes_dump()["articles"][0] | {"_id": "z", "split": "train"}
            client.nytimes.articles.insert_one(last)
        yield host


@pytest.fixture
def mongodump(host, tmp_path):
    def run(*options):
        path = tmp_path / "dump.gz"
        login = [f"--uri={address_of(host)}", "--authenticationDatabase=admin"]
        command = [find_tools()[1], *login, f"--archive={path}", *options]
        subprocess.run(command, check=True, capture_output=True)
        return path

    return run


@pytest.mark.parametrize("kind", DUMPS)
def test_round_trip(kind, host, mongodump, imported, tmp_path):
    database, dump = DUMPS[kind]
    collections = dump()
    if kind == "nytimes800k":
        collections["articles"].append(collections["articles"][0] | {"_id": "z", "split": "train"})
    (tmp_path / "ours.gz").write_bytes(gzip.compress(archive_bytes(database, collections), 1))

    def contents(source):
        report = imported(kind, source)
        return report["splits"], report["skipped"]

    expected = contents(tmp_path / "ours.gz")  # test_dumps.py checks these samples one by one.
    assert contents(mongodump("--gzip", f"--db={database}")) == expected
    assert contents(mongodump()) == expected  # Every database, and not packed.
    assert contents(address_of(host)) == expected
    assert contents(f"{address_of(host)}/{database}?authSource=admin") == expected


def test_a_truncated_archive_changes_nothing(mongodump, refused):
    path = mongodump("--gzip", "--db=goodnews")
    path.write_bytes(path.read_bytes()[:-100])
    assert "cut short or damaged" in refused("goodnews", path)


def test_the_password_is_neither_shown_nor_stored(host, cli, own_home):
    output = cli("data", "import", "goodnews", address_of(host)).output
    assert f"Source: mongodb://{host} " in output
    assert PASSWORD not in output
    assert not any(PASSWORD.encode() in content for content in snapshot(own_home).values())


def test_errors_hide_the_password(host, refused):
    address = address_of(host)
    for arguments, message in [
        (("goodnews", address_of(host, f"{PASSWORD}-wrong")), "refused access"),
        (("goodnews", f"mongodb://{host}"), "refused access"),
        (("goodnews", f"{address}/other?authSource=admin"), "holds no collections"),
        (("goodnews", f"{address}/?unknown={PASSWORD}"), "not a valid MongoDB address"),
        (("goodnews", address_of(host, f"{PASSWORD}@/")), "not a valid MongoDB address"),
        (("jsonl", address), "not read from a MongoDB server"),
        ((address, "goodnews"), "Unknown kind"),
    ]:
        error = refused(*arguments)
        assert message in error
        assert PASSWORD not in error


@pytest.fixture
def silent_address():
    """A port of our own on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield address_of(f"127.0.0.1:{reserved.getsockname()[1]}") + "/?serverSelectionTimeoutMS=50"


def test_a_server_that_does_not_answer(refused, silent_address):
    assert "does not answer" in refused("goodnews", silent_address)
