"""Shows studies live. It answers from their records only, and never sends a file from their folders."""

import hashlib
import ipaddress
import logging
import socket
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, jsonify, request
from werkzeug.serving import BaseWSGIServer, make_server

from hpsearch.analysis.analysis import analyse
from hpsearch.analysis.status import status_of
from hpsearch.errors import InputError
from hpsearch.report.page import plotly_script, render, report_page
from hpsearch.study.lock import is_claimed
from hpsearch.study.store import FILE
from hpsearch.study.study import Study


def listen(folders: Sequence[Path], host: str, port: int) -> BaseWSGIServer:
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
    try:
        # Bound here, since Werkzeug would answer a port in use by ending the process.
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}".partition(" (")[0]) from None
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    with listener:
        address, port, *_ = listener.getsockname()
        app = create_app(folders, local_only=_is_loopback(address))
        return make_server(address, port, app, threaded=True, fd=listener.fileno())


def create_app(folders: Sequence[Path], local_only: bool = True) -> Flask:
    app = Flask(__name__, static_folder=None)

    def named(name: str) -> Path:
        return find_studies(folders).get(name) or abort(404)

    def statuses() -> dict[str, dict[str, Any]]:
        return {name: _status(folder, _version([folder])) for name, folder in find_studies(folders).items()}

    @app.before_request
    def refuse_other_names() -> None:
        # Against DNS rebinding, by which a web page could read the studies.
        if local_only and not _is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            abort(403)

    @app.errorhandler(InputError)
    def unreadable(error: InputError) -> Response:
        return Response(str(error), 500, mimetype="text/plain")

    @app.get("/")
    def index() -> Response:
        version = _version(find_studies(folders).values())
        return _page(version, lambda: render("index.html", {}, version, studies=statuses()))

    @app.get("/status.json")
    def all_statuses() -> Response:
        return jsonify(statuses())

    @app.get("/studies/<name>/")
    def study(name: str) -> Response:
        return _report((named(name),))

    @app.get("/studies/<name>/status.json")
    def one_status(name: str) -> Response:
        return jsonify(_status(folder := named(name), _version([folder])))

    @app.get("/together")
    def together() -> Response:
        readable = [Path(status["path"]) for status in statuses().values() if "error" not in status]
        return _report(tuple(readable) or abort(404))

    @app.get("/plotly.js")
    def script() -> Response:
        return Response(plotly_script(), mimetype="text/javascript", headers={"Cache-Control": "max-age=86400"})

    return app


def find_studies(folders: Sequence[Path]) -> dict[str, Path]:
    """By name: each folder that is a study, and the studies directly inside the others."""
    files = [file for folder in folders for file in list(folder.glob(FILE)) or sorted(folder.glob(f"*/{FILE}"))]
    studies, times = {}, Counter[str]()
    for folder in dict.fromkeys(file.parent.resolve() for file in files):
        times[folder.name] += 1
        studies[folder.name if times[folder.name] == 1 else f"{folder.name} ({times[folder.name]})"] = folder
    return studies


def _report(folders: tuple[Path, ...]) -> Response:
    version = _version(folders)
    return _page(version, lambda: _report_page(folders, version))


def _page(version: str, build: Callable[[], str]) -> Response:
    """An open page polls the ETag with HEAD, which must not build a report."""
    body = b"" if request.method == "HEAD" else build().encode(errors="replace")
    return Response(body, mimetype="text/html", headers={"ETag": f'"{version}"', "Cache-Control": "no-cache"})


@lru_cache(8)
def _report_page(folders: tuple[Path, ...], version: str) -> str:
    return report_page(analyse(folders), version)


@lru_cache(1024)
def _status(folder: Path, version: str) -> dict[str, Any]:
    try:
        return status_of(Study.open(folder))
    except InputError as error:  # one damaged study does not hide the others
        return {"path": str(folder), "error": str(error)}


def _version(folders: Iterable[Path]) -> str:
    """The ETag of these studies, and the key of their cached pages. It changes whenever one of them does."""
    state: list[object] = []
    for folder in folders:
        state += [folder, is_claimed(folder)]
        for name in (FILE, f"{FILE}-wal"):
            with suppress(OSError):
                stat = (folder / name).stat()
                state += [stat.st_mtime_ns, stat.st_size]
    return hashlib.sha256(repr(state).encode()).hexdigest()[:16]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
