import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from hpsearch import InputError, Study
from hpsearch.service.server import create_app, listen


@pytest.fixture
def running(tmp_path):
    with Study({"x": [1, 2, 3]}, "random", 3, goal="minimize", path=tmp_path / "studies" / "çiçek #1") as study:
        study.tell(study.ask().trial, 1, 5)
        yield study


@pytest.fixture
def client(running):
    return create_app([running.path.parent]).test_client()


def test_status_follows_a_search_and_new_studies_appear(client, running):
    assert client.get("/status.json").json["çiçek #1"]["best"]["value"] == 5
    running.tell(running.ask().trial, 1, 4)
    status = client.get("/studies/çiçek %231/status.json").json
    assert (status["state"], status["best"]["value"]) == ("running", 4)
    running.close()
    (running.path.parent / "damaged").mkdir()
    (running.path.parent / "damaged" / "study.db").write_text("not a database")
    statuses = client.get("/status.json").json
    assert statuses["çiçek #1"]["state"] == "interrupted"
    assert "damaged" in statuses["damaged"]["error"]
    assert "damaged" in client.get("/").text
    assert "Trial 1 leads" in client.get("/together").text


def test_it_is_read_only_and_serves_no_files(client, running):
    for path in ("/studies/çiçek %231/study.db", "/studies/../", "/studies/%2e%2e/status.json", "/static/report.js"):
        assert client.get(path).status_code == 404
    for method in (client.post, client.put, client.delete):
        assert method("/studies/çiçek %231/").status_code == 405


def test_on_loopback_it_answers_only_to_loopback_names(client):
    names = ("localhost:8321", "127.0.0.1", "[::1]:8321", "studies.invalid")
    assert [client.get("/", headers={"Host": name}).status_code for name in names] == [200, 200, 200, 403]


def test_a_missing_folder_or_a_port_in_use_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        listen([tmp_path / "absent"], "127.0.0.1", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="already in use"):
        listen([tmp_path], *taken.getsockname())


def test_the_command_listens_on_loopback_and_an_open_page_keeps_up(visit, running, tmp_path):
    command = [Path(sys.executable).with_name("hpsearch"), "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[2]
            assert {each.laddr.ip for each in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
            page = visit(url)
            page.clock.install()
            page.get_by_role("link", name="çiçek #1").click()
            page.wait_for_selector("body[data-drawn] .plot-container")
            running.tell(running.ask().trial, 1, 4)
            page.clock.fast_forward(5000)  # to its next poll
            page.get_by_text("Trial 1 leads so far").wait_for()
            page.wait_for_selector("body[data-drawn]")
            page.close()
        finally:
            server.terminate()
