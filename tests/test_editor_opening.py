"""How the editor's command opens a browser, without showing its token to other users."""

import webbrowser
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from browsing import scripted_editor
from harness import without_backends

from agent import edit
from agent.web.server import WebServer
from agent.web.studio import Studio


def test_the_browser_is_given_a_private_page_and_not_the_token(tmp_path, monkeypatch):
    opened, pages = [], []

    def run(server):
        pages.append(page := Path(url2pathname(urlsplit(opened[0]).path)))
        assert server.address.split("/")[-2] not in opened[0]
        assert server.address in page.read_text() and page.parent.stat().st_mode & 0o077 == 0

    monkeypatch.setattr(webbrowser, "open", opened.append)
    monkeypatch.setattr(WebServer, "run", run)
    monkeypatch.setattr("sys.argv", ["edit", "--config", without_backends(tmp_path), "--work-dir", str(tmp_path)])
    assert edit._main() == 0 and not pages[0].exists()


def test_a_real_browser_follows_that_page_to_the_editor(browser, llm, tmp_path):
    with scripted_editor(llm, tmp_path) as editor, Studio(editor, tmp_path / "work") as studio:
        server = WebServer(studio, 0, 1)
        with server.forwarding_page() as path, ThreadPoolExecutor() as pool, browser.new_page() as page:
            pool.submit(server.run)
            try:
                with page.expect_response(server.address) as arrived:
                    page.goto(path.as_uri(), wait_until="commit")
                assert arrived.value.status == 200
            finally:
                server.stop()
