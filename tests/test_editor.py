"""The editor's main jobs, in a real browser."""

import io
import json
import re
import threading
from contextlib import ExitStack

import numpy as np
import pytest
import soundfile
from browsing import FILLERS, SPEECH, TALK, hear_tones, served
from harness import run_item, save, without_backends, write_manifest
from media import ffmpeg, needs_ffmpeg
from replies import steps
from signals import db, noise

from tools.media import encoding
from tools.media.reading import read

PATIENCE_MS = 120_000  # It is spent only on a busy machine, or by a test that fails.
HTML = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(request))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def talk(tmp_path, monkeypatch):
    hear_tones(monkeypatch)
    return save(TALK, tmp_path / "talk.wav")


@pytest.fixture
def start(llm, tmp_path, page):
    """Start the editor, or start it again, and go to its page."""
    with ExitStack() as stack:

        def started(*paths, **options):
            page.goto("about:blank")
            stack.close()
            studio, address = stack.enter_context(served(llm, tmp_path, *paths, **options))
            page.goto(address)
            return studio

        yield started
        page.goto("about:blank")


def see(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    return expect(locator)


def tell(page, text):
    page.get_by_label("Instruction or question").fill(text)
    page.keyboard.press("Enter")


def now_s(page):
    return float(page.locator("#wave").get_attribute("aria-valuenow"))


def exported(page, name):
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    page.keyboard.press("Escape")
    return download.value.path()


def said(page):
    return [word for *_, word in SPEECH.heard(read(exported(page, "Audio as .flac")))]


def drag(page, from_s, to_s, total_s):
    box = page.locator("#wave").bounding_box()
    page.mouse.move(box["x"] + box["width"] * from_s / total_s, box["y"] + 90)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * to_s / total_s, box["y"] + 90, steps=3)
    page.mouse.up()


def test_a_dropped_file_is_edited_compared_exported_and_found_again(llm, page, start, talk):
    start()
    page.get_by_text("Drop audio or video here").wait_for()
    files = page.evaluate_handle(
        "([bytes, name]) => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(bytes)], name));"
        " return d; }",
        [list(talk.read_bytes()), f"{HTML}.wav"],
    )
    page.dispatch_event("body", "drop", {"dataTransfer": files})
    see(page.locator("#transcript p")).to_have_text("well um hello um <b>there</b> um hello")
    llm.plans(FILLERS)
    tell(page, f"Cut the ums {HTML}")
    see(page.locator(".exchange .badge")).to_have_text("verified")
    see(page.locator(".exchange")).to_contain_text(f"Cut the ums {HTML}")
    assert page.locator("#transcript .gone").all_text_contents() == ["um"] * 3

    page.get_by_role("button", name="Next change").click()
    page.get_by_role("button", name="Next change").click()
    after_s = now_s(page)
    page.get_by_role("button", name="Before").click()
    assert after_s == pytest.approx(0.85, abs=0.15) and 1.2 <= now_s(page) <= 1.7  # the second "um"

    page.get_by_label("Place 2 of s1").uncheck()
    see(page.locator("#transcript .gone")).to_have_count(2)
    assert said(page) == ["well", "hello", "um", "<b>there</b>", "hello"]
    page.get_by_label("Find words").fill("well")
    page.keyboard.press("Enter")
    page.get_by_label("New words").fill("Well,")
    page.get_by_role("button", name="Correct spelling").click()
    see(page.locator("#transcript span").first).to_have_text("Well,")
    page.once("dialog", lambda dialog: dialog.accept("Ann"))
    page.get_by_role("button", name="speaker").click()
    see(page.locator("#transcript h3")).to_contain_text("Ann")
    assert "Ann: Well, hello um" in exported(page, "Subtitles as .srt").read_text()
    assert "onerror" in exported(page, "Cut list as .otio").read_text()  # It names the person's own file.
    assert json.loads(exported(page, "Plan as .json").read_text())["steps"][0]["tool"] == "remove"

    page.get_by_role("button", name="Details").click()
    see(page.locator("#rounds .attempt .badge").nth(1)).to_have_text("met")
    assert f"Cut the ums {HTML}" in page.locator("#rounds .said").first.text_content()
    assert (page.locator("img[onerror], #transcript p b").count(), page.title()) == (0, f"{HTML}.wav")

    for again in (page.reload, start):
        again()
        see(page.locator("#transcript .gone")).to_have_count(2)
        see(page.locator(".exchange")).to_contain_text("for an earlier version")
    page.get_by_role("button", name="Undo").click()
    see(page.locator("#transcript .gone")).to_have_count(3)
    see(page.locator(".exchange small")).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    see(page.locator(".exchange small")).to_have_text("undone")


def test_a_selection_is_this_and_the_step_can_be_adjusted(llm, page, start, talk):
    studio = start(talk)
    page.locator("#transcript span").first.wait_for()
    drag(page, 0.85, 1.25, TALK.duration_s)
    assert page.locator("#transcript .chosen").all_text_contents() == ["hello"]
    llm.plans({"tool": "volume", "change": "quieter", "db": 6, "target": {"start_s": 0.85, "end_s": 1.25}})
    tell(page, "Make this quieter")
    page.locator("#steps").get_by_label("dB").fill("10")
    page.keyboard.press("ArrowUp"), page.keyboard.press("ArrowUp")
    assert "0.85-1.25 s" in llm.requests[0]["messages"][-1]["content"]
    page.keyboard.press("Enter")
    see(page.locator(".row")).to_contain_text("-12.0 dB")
    assert len(studio.work.steering.session.history.states) == 3  # The presses make one step to undo.
    page.locator(".row .time").click()
    drag(page, 1.25, 1.65, TALK.duration_s)
    see(page.locator(".row .time")).to_have_text("0:00.85\N{EN DASH}0:01.65")
    samples, rate = read(exported(page, "Audio as .wav")).samples, TALK.rate_hz
    second_um, first_um = slice(int(1.35 * rate), int(1.55 * rate)), slice(0, int(0.8 * rate))
    assert db(samples[:, second_um]) - db(TALK.samples[:, second_um]) == pytest.approx(-12, abs=0.1)
    assert np.array_equal(samples[:, first_um], read(talk).samples[:, first_um])

    words = page.locator("#transcript span")
    words.nth(5).drag_to(words.nth(6), source_position={"x": 2, "y": 8})
    assert page.locator("#transcript .chosen").all_text_contents() == ["um", "hello"]
    page.get_by_role("button", name="Bleep").click()
    see(page.locator("#transcript .covered")).to_have_text(["um", "hello"])
    page.evaluate("() => { addEventListener('playing', ({ target }) => (window.began = [target.currentTime]), true); }")
    words.nth(4).click()  # The playhead stood at 0.85 s.
    assert page.wait_for_function("() => window.began").json_value()[0] > 1.6


def test_the_keyboard_alone_plays_cuts_switches_and_undoes(page, start, talk):
    start(talk)
    page.locator("#transcript span").first.wait_for()

    def tab_to(name):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == name:
                return
        pytest.fail(f"Tab never reaches {name}")

    tab_to("transcript")
    for key in ("ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight", "Delete"):
        page.keyboard.press(key)
    see(page.locator("#transcript .gone")).to_have_text(["um", "hello"])
    tab_to("on-s1")
    page.keyboard.press("Space")
    see(page.locator("#transcript .gone")).to_have_count(0)
    page.keyboard.press("Control+z")
    see(page.locator("#transcript .gone")).to_have_count(2)
    tab_to("place-s1-0")
    for key in ("Enter", "Shift+ArrowLeft", "Shift+ArrowLeft", "Escape"):
        page.keyboard.press(key)
    see(page.locator("#transcript .gone")).to_have_text(["well", "um", "hello"])
    see(page.locator("#after")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("b")
    page.keyboard.press("Space")
    page.wait_for_function("() => document.getElementById('audio-before').played.length")
    page.keyboard.press("b")
    page.wait_for_function("() => document.getElementById('audio-after').played.length")
    assert page.locator("#audio-before").evaluate("audio => audio.paused")


def test_progress_cancelling_a_question_and_a_bad_file_on_a_phone(llm, page, start, talk):
    page.set_viewport_size({"width": 390, "height": 800})
    studio, go_on = start(talk), threading.Event()
    # The first attempt fails, so that the page is seen while the planner revises it.
    llm.plans({"tool": "echo"}, expect={"reversed": "all"})
    llm.replies += [lambda _: go_on.wait(PATIENCE_MS / 1000) and steps({"tool": "reverse"})]
    tell(page, "Backwards")
    see(page.locator("#job-stages")).to_contain_text("Understood: Make it so, as asked.")
    tell(page, "Then louder")
    see(page.locator("#waiting")).to_have_text("Next: Then louder")
    page.get_by_role("button", name="Cancel").click()
    see(page.get_by_role("alert")).to_contain_text(re.compile("not done: Backwards.*not done: Then louder"))
    go_on.set()  # The planner has hung until now.
    see(page.get_by_label("Instruction or question")).to_have_value("Backwards\nThen louder")
    assert not studio.work.steering.can_undo

    tell(page, "The planner fails on this")
    see(page.locator(".exchange")).to_contain_text("Why not")
    llm.replies.append({"meaning": "A question", "answer": "About four seconds."})
    tell(page, "How long is it?")
    see(page.locator(".exchange").last).to_contain_text("About four seconds.")
    page.set_input_files("#file", {"name": "notes.wav", "mimeType": "audio/wav", "buffer": b"not audio"})
    see(page.get_by_role("alert")).to_contain_text("notes.wav cannot be read as audio")
    assert (page.title(), page.evaluate("document.documentElement.scrollWidth")) == ("talk.wav", 390)
    page.get_by_role("button", name="Files").click()
    assert page.get_by_role("button", name="talk.wav", exact=True).bounding_box()["height"] < 40


@needs_ffmpeg
def test_a_video_shows_its_picture_and_is_exported_with_it(page, start, talk, tmp_path):
    import av

    ffmpeg("-f lavfi -i testsrc=size=64x48:rate=10:duration=3.9 -i", talk, "-c:v libvpx", tmp_path / "film.webm")
    start(tmp_path / "film.webm")
    page.locator("#picture").wait_for()
    drag(page, 1, 2, TALK.duration_s)
    page.get_by_role("button", name="Cut", exact=True).click()
    page.locator(".row").wait_for()
    with av.open(io.BytesIO(exported(page, "Video as .mp4").read_bytes())) as film:
        assert len(list(film.decode(video=0))) == pytest.approx(29, abs=1)
    page.get_by_role("button", name="Files").click()
    see(page.locator("#saved li")).to_contain_text("By hand: cut")


def test_an_item_of_a_run_opens_with_its_rounds_and_the_run_stays_as_it_was(llm, page, start, inside, tmp_path):
    save(TALK, tmp_path / "a.wav")
    llm.plans({"tool": "reverse"})
    records = write_manifest(tmp_path, {"id": "a", "audio": "a.wav", "instruction": "Flip it"})
    inside("--input", records, "--config", without_backends(tmp_path), "--llm-base-url", llm.url, "--output-dir", "run")
    before = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}
    start(tmp_path / "run", item_id="a")
    page.get_by_role("button", name="Details").click()
    see(page.locator("#rounds .said").first).to_contain_text("Flip it")
    page.wait_for_function("() => document.querySelector('#rounds audio').duration > 3")  # The run stored it as FLAC.
    page.keyboard.press("Escape")
    page.get_by_role("switch").click()
    see(page.locator(".row.off")).to_contain_text("by hand")
    studio = start(tmp_path / "run")
    page.locator(".row.off").wait_for()
    assert studio.work.steering.session.renderer.context.defaults.keep_timeline  # as it was in the run
    assert np.array_equal(*(soundfile.read(each)[0] for each in (exported(page, "Audio as .wav"), tmp_path / "a.wav")))
    assert before == {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}
    for mark in ("verified", "verifiedundone"):
        page.get_by_role("button", name="Undo").click()
        see(page.locator(".exchange > p").last).to_have_text(mark)


def test_quick_edits_wait_in_sight_keep_their_selections_and_errors_come_once(page, start, talk):
    studio, go_on = start(talk), threading.Event()
    page.locator("#transcript span").first.wait_for()
    studio.jobs.add("Busy", lambda _: go_on.wait(PATIENCE_MS / 1000))
    for _ in range(2):
        page.get_by_label("Find words").fill("UM")
        page.keyboard.press("Enter")
        if page.locator("#waiting li").count():
            page.keyboard.press("Enter")
        page.get_by_role("button", name="Cut", exact=True).click()
        see(page.locator("#waiting li").last).to_have_text("Next: Cut")
    see(page.locator("#waiting li")).to_have_count(2)
    go_on.set()
    see(page.locator("#transcript .gone")).to_have_text(["um", "um"])

    page.get_by_label("Find words").fill("0:02.5")
    page.keyboard.press("Enter")
    page.set_input_files("#file", {"name": "notes.wav", "mimeType": "audio/wav", "buffer": b"not audio"})
    see(page.get_by_role("alert")).to_contain_text("cannot be read")
    page.reload()
    see(page.locator("#transcript .gone")).to_have_count(2)
    assert now_s(page) == 2.5 and page.locator("#error").is_hidden()

    page.locator("#wave").focus()
    page.keyboard.press("i")
    drag(page, 2.8, 2.8, studio.work.after.clip.duration_s)
    page.keyboard.press("o")
    see(page.locator("#selection-times")).to_contain_text("0:02.50")

    page.get_by_label("Find words").fill("0:00")
    page.keyboard.press("Enter")
    for _ in range(2):
        page.get_by_role("button", name="Zoom in").click()
    page.get_by_label("Find words").fill("there")  # It is far from the playhead, and after both cuts.
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Before").click()
    drag(page, 0.4, 0.6, 1)
    see(page.locator("#transcript .chosen")).to_have_text("<b>there</b>")

    page.get_by_role("button", name="Export").click()
    page.route("**/*", lambda route: route.abort())
    page.get_by_role("button", name="Audio as .wav").click()
    see(page.locator("#export-error")).to_contain_text("not running")
    see(page.locator("#exporting")).to_be_hidden()
    page.unroute("**/*")
    see(page.locator("#error")).to_be_hidden()


def test_dropped_tracks_get_lanes_and_jobs_run_with_no_planner(llm, page, start, talk, tmp_path):
    studio = start()
    page.get_by_text("Drop audio or video here").wait_for()
    with page.expect_response(lambda response: "peaks/audio2/1" in response.url and response.ok):
        page.set_input_files("#file", [talk, save(noise(2), tmp_path / "music.wav")])
    for job, row in (("Jump cut", "remove silence"), ("Polish", "polish"), ("Music bed", "music bed")):
        page.get_by_role("button", name=job).click()
        page.get_by_role("button", name="Run").click()
        see(page.locator(".row b").last).to_have_text(row)
    assert studio.view["work"]["tracks"][1]["pieces"] and not llm.requests
    see(page.locator(".row input").last).to_be_in_viewport()
    assert page.locator("#steps").get_by_label("longer than").input_value() == "0.4"
    page.get_by_role("button", name="Details").click()
    see(page.locator("#rounds audio")).to_have_count(3)
    see(page.locator("#rounds .step").first).to_contain_text("\N{EN DASH}0:03.90")


def test_a_failed_item_opens_with_its_instruction_and_its_reason(llm, page, start, tmp_path):
    (reason,) = run_item(llm, tmp_path, TALK, "The planner has no reply to this").result.notes
    (tmp_path / "run" / "run_meta.json").write_text('{"config": {}}')
    start(tmp_path / "run")
    see(page.locator("#status")).to_have_text("failed")
    see(page.locator("#notes")).to_have_text(reason)
    see(page.locator(".exchange .asked")).to_have_text("The planner has no reply to this")
    page.get_by_role("button", name="Details").click()
    see(page.locator("#rounds .said").first).to_be_visible()
    assert "plan was given" not in page.locator("#rounds").text_content()


def test_a_long_recording_is_scrolled_and_its_export_is_followed_and_cancelled(page, start, tmp_path, monkeypatch):
    start(save(noise(400, 2000), tmp_path / "long.wav"))
    page.get_by_role("button", name="Listen now").wait_for()
    page.get_by_label("Find words").fill("5:00")
    page.keyboard.press("Enter")
    page.locator("#wave").focus()
    for key in "++++++":
        page.keyboard.press(key)
    scroll, width_s = page.get_by_label("Scroll"), 400 / 64
    from_s = float(scroll.input_value())
    scroll.press("ArrowRight")
    assert float(scroll.input_value()) - from_s == pytest.approx(width_s / 10)

    box = page.locator("#wave").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 90)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 100, box["y"] + 90)
    page.wait_for_function("least => document.getElementById('scroll').value > least", arg=from_s + width_s)
    page.mouse.up()
    page.keyboard.press("Delete")
    see(page.locator(".exchange dd")).to_contain_text("4:59.06\N{EN DASH}5:")
    texts = ["moved to 3298.00 s", "at 5.2 s, for 1.5 s"]
    clocks = page.evaluate("async texts => texts.map((await import('./dom.js')).withClocks)", texts)
    assert clocks == ["moved to 54:58.00", "at 0:05.2, for 1.5 s"]

    blocks, interleaved, downloads = threading.Semaphore(1), encoding._interleaved, []
    monkeypatch.setattr(encoding, "BLOCK_FRAMES", 200_000)
    monkeypatch.setattr(
        encoding, "_interleaved", lambda *a, **k: (blocks.acquire(timeout=120), interleaved(*a, **k))[1]
    )
    page.on("download", lambda download: downloads.append(download.suggested_filename))
    page.get_by_role("button", name="Export").click()
    page.get_by_role("button", name="Audio as .flac").click()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Export").click()
    see(page.locator("#exporting")).to_contain_text(re.compile(r"Writing it… [23]\d%"))
    page.locator("#exporting button").click()
    see(page.locator("#export-error")).to_contain_text("Cancelled")
    blocks.release(99)
    page.keyboard.press("Escape")
    exported(page, "Plan as .json")
    assert downloads == ["long.edited.json"]
