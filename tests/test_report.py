import json
import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from conftest import serving
from fakes import context
from harness import save, without_backends
from signals import chain, noise, tone

from agent import config, report
from agent.challenge.scoring import scores, statistics
from agent.challenge.scoring.records import MmaeRubric
from agent.models.clients import Models
from agent.models.startup import start_planner
from agent.plan.steps import Plan, Step
from agent.render import Renderer
from agent.report import details, history, marks, spectrogram
from agent.runs import manifest
from agent.runs.folder import RunFolder
from agent.runs.item import Job, process
from agent.trace.events import Heard, InputRead, ItemEnded, PlanGiven, ToolCall
from agent.trace.requirements import Question

HTML = "<img src=x onerror=\"document.title='run'\"></script><b>é</b>"
ODD_ID = "a #1?%20&'"
QUIETER = {"tool": "volume", "change": "quieter", "db": 6}
ITEMS = {
    ODD_ID: (f"Down 6 dB from 2 to 3 s {HTML}", [QUIETER, QUIETER | {"target": {"start_s": 2, "end_s": 3}}]),
    "cut": ("Cut from 1 to 2 s", [{"tool": "cut", "target": {"start_s": 1, "end_s": 2}}]),
    "refused": ("Flip it, the dog\u2019s “café” barking", []),
}


def run_of(root, planned):
    """Each item has an instruction, and then the attempts of each of its rounds."""
    folder, source = RunFolder(root / "run"), save(noise(4, 22050, 2), root / "in.wav")
    items = [manifest.checked(name, [source], [text] * len(rounds)) for name, (text, *rounds) in planned.items()]
    with serving() as llm, ExitStack() as stack:
        loaded = config.load(without_backends(root), {"planner": {"base_url": llm.url}, "cache": False})[0]
        job = Job(loaded, folder, Models(start_planner(loaded, root / "log", stack, print)), compact=True)
        for item in items:
            for attempts in filter(None, planned[item.id][1:]):
                llm.plans(*attempts)
            process(item, job)
    folder.write_submission(items)
    return folder


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A run with no report yet."""
    return run_of(tmp_path_factory.mktemp("report"), ITEMS)


@pytest.fixture
def folder(made, tmp_path):
    return RunFolder(shutil.copytree(made.root, tmp_path / "run"))


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def opened(page, number):
    item = page.locator(".item").nth(number)
    item.locator("summary").first.click()
    item.locator(".files").wait_for()
    page.wait_for_function("[...document.querySelectorAll('audio')].every(audio => audio.duration > 0)")
    return item


def marked(item, track):
    """In seconds, as drawn."""
    return item.locator(f"[data-track={track}] .picture").evaluate(
        """picture => [...picture.querySelectorAll('.mark')]
            .flatMap(mark => [mark.offsetLeft, mark.offsetLeft + mark.offsetWidth])
            .map(x => x / picture.offsetWidth * picture.dataset.seconds)"""
    )


def score(folder, item_id):
    rubric = MmaeRubric(
        category="Consistency", question="Is <audio output> clean?", right_choice="Y", wrong_choices=["N"]
    )
    votes = [scores.Vote(attempt=n, choice="N", right=False, reason=HTML) for n in (1, 2, 3)]
    judged, output = (
        [scores.JudgedRubric(number=1, rubric=rubric, votes=votes)],
        scores.file_hash(folder.audio(item_id)),
    )
    item = scores.ItemScore(id=item_id, output=output, groups={}, rubrics=judged)
    overall = statistics.rates([item.rates], 0)
    scores.Scores(judge={"model": "m"}, overall=overall, by={}, items=[item]).save(scores.place(folder.root))


def test_a_moved_report_filters_loads_lazily_plays_and_shows_html_as_text(folder, page, tmp_path):
    with (folder.item(ODD_ID) / "trace.jsonl").open("a") as trace:
        trace.write(json.dumps({"event": "novel", "said": HTML}) + '\n{"event": "tool_call"}\n{"event": "cut sh')
    score(folder, ODD_ID)
    report.refresh(folder)
    (tmp_path / "far away").mkdir()
    moved = folder.root.rename(tmp_path / "far away/run #2")
    page.goto((moved / "report.html").as_uri())
    assert page.locator("audio, img").count() == 0
    assert "CR 0.0 [0.0, 0.0]" in page.locator(".scores").inner_text()
    for button, shown in (("failed 1", ["refused"]), ("no exact match 1", [ODD_ID]), ("all 3", list(ITEMS))):
        page.get_by_role("button", name=button).click()
        assert page.locator(".item:not([hidden]) .id").all_text_contents() == shown

    item = opened(page, 0)
    assert HTML in item.locator(".asked").inner_text()
    assert "Is <audio output> clean?" in item.locator(".judge").inner_text()
    assert f"novel said: {HTML}" in item.text_content()
    assert (page.locator("img[onerror]").count(), page.title()) == (0, "Audio edits: run")
    _, second = item.locator(".attempt").all_inner_texts()
    assert [each.locator("[data-is=chosen]").count() for each in item.locator(".attempt").all()] == [0, 1]
    assert [bool(each.locator(".fault").count()) for each in item.locator(".attempt").all()] == [True, False]
    assert "changed: volume changed the audio" in second
    assert "2.00-3.00 s" in item.locator(".plan").inner_text()
    assert item.locator("audio").count() == 5
    assert marked(item, "audio1") == pytest.approx([2, 3], abs=0.05) == marked(item, "output")

    item = opened(page, 1)
    assert marked(item, "audio1") == pytest.approx([1, 2], abs=0.05)
    assert item.locator("audio").first.evaluate("audio => audio.currentSrc").endswith("/input-audio1.wav")
    assert item.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)") == [200, 150]
    page.get_by_role("searchbox").fill("FLIP")
    assert page.locator(".item:not([hidden]) .id").all_text_contents() == ["refused"]
    assert "No steps" in opened(page, 2).inner_text()


def test_details_are_made_once_and_again_when_the_trace_grew(folder):
    def files():
        report.refresh(folder)
        return np.array([(folder.item(name) / "report.js").stat().st_ino for name in ITEMS])

    before = files()
    with (folder.item("cut") / "trace.jsonl").open("a") as trace:
        trace.write('{"event": "novel"}\n')
    assert list(files() == before) == [True, False, True]


def test_the_judgement_of_an_earlier_output_is_not_shown(folder):
    score(folder, "cut")
    save(tone(), folder.audio("cut"))
    report.refresh(folder)
    text = (folder.root / "report.html").read_text()
    assert ("Failed rubrics" in text, "Outputs changed since scoring: 1" in text) == (False, True)


def test_an_item_with_files_missing_still_gets_its_details(folder, tmp_path):
    (folder.item("cut") / "plan.json").unlink()
    item = manifest.Item("cut", (tmp_path / "gone.wav",), ("x",))
    report.write(folder, [(item, folder.result("cut"))])
    assert "No picture" not in (folder.item("cut") / "report.js").read_text()  # it is drawn from the item's copy
    (folder.item("cut") / "input-audio1.wav").unlink()
    report.write_item(folder, item)
    assert "No picture" in (folder.item("cut") / "report.js").read_text()
    report.write_item(folder, item, {"audio1": noise(4)})
    assert "No picture" not in (folder.item("cut") / "report.js").read_text()
    assert marks.of(history.read(tmp_path / "gone.jsonl"), "output") == {}


def test_heard_rubrics_and_a_given_plan_are_shown(folder):
    rubric = Question(about="r1a", question=f"Is it shorter? {HTML}", right="Yes", wrong=["No"])
    heard = Heard(rubric=rubric, audio="0", passed=False, evidence="It got 0 of 3 votes", source="heard")
    given = Plan(steps=[Step(id="s7", tool="reverse"), Step(id="s8", tool="cannot", args={"reason": "no choir"})])
    call = ToolCall(step=given.steps[0], seed=0, inputs=[], summary="turned round", checks=[])
    with (folder.item("cut") / "trace.jsonl").open("a") as trace:
        trace.writelines(event.model_dump_json() + "\n" for event in (heard, PlanGiven(plan=given), call))
    assert history.read(folder.item("cut") / "trace.jsonl").delivered == [call]
    shown, _, after = details.render(folder, manifest.Item("cut", (), ()), {}).partition("A plan was given")
    assert all(text in shown for text in ("Is it shorter? &lt;img", "Wanted: Yes", "0 of 3 votes", "input-audio1.wav"))
    assert all(text in after for text in ("s7 reverse", "turned round", "no choir"))


def test_a_picture_shows_pitch_and_level_whatever_the_rate():
    def peak(hz, rate, level):
        column = spectrogram._shades(tone(hz, spectrogram.WINDOW_S, rate, level).samples, rate)[:, 0]
        return int(column.argmax()), int(column.max())

    assert peak(1000, 8000, 0.1) == peak(1000, 48000, 0.1)
    assert peak(3000, 16000, 0.1)[0] < peak(1000, 16000, 0.1)[0]
    assert peak(1000, 16000, 0.05)[1] < peak(1000, 16000, 0.1)[1]
    assert spectrogram.of_clip(noise(1 / 16000)).png.startswith(b"\x89PNG")


def test_a_long_file_is_drawn_without_being_read_whole(tmp_path, monkeypatch):
    clip = chain(tone(440, 100, 4000), tone(880, 30, 4000))
    monkeypatch.delattr("tools.media.reading.read")
    assert spectrogram.of_file(save(clip, tmp_path / "long.wav", "FLOAT")) == spectrogram.of_clip(clip)


def shown_ids(page):
    return page.locator(".item:not([hidden]) .id").all_text_contents()


def test_search_links_and_back_agree(folder, page):
    report.refresh(folder)
    page.goto((folder.root / "report.html").as_uri())
    page.get_by_role("button", name="not verified 1").click()
    assert shown_ids(page) == ["refused"]
    page.get_by_role("button", name="all 3").click()
    for sought, found in (("carried out", "refused"), ("-6.0 dB", ODD_ID)):  # a reason, and a change
        page.get_by_role("searchbox").fill(sought)
        assert shown_ids(page) == [found]
    words = """barking "cafe" dog's"""
    page.get_by_role("searchbox").fill(words)
    assert shown_ids(page) == ["refused"]

    page.evaluate("location.hash = 'cut'")
    page.locator("#cut .files").wait_for()
    assert (page.get_by_role("searchbox").input_value(), shown_ids(page)) == ("", list(ITEMS))
    page.locator("#cut audio").first.evaluate("audio => { audio.loop = true; return audio.play(); }")
    page.go_back()
    page.locator("#cut").wait_for(state="hidden")
    assert (page.get_by_role("searchbox").input_value(), shown_ids(page)) == (words, ["refused"])
    assert page.locator("#cut audio").first.evaluate("audio => audio.paused")

    link = page.locator(".link").first.evaluate("link => link.href")
    page.goto("about:blank")
    page.goto(link)
    assert page.locator(".item[open] .id").all_text_contents() == [ODD_ID]


def test_a_phone_shows_the_planner_s_messages_a_missing_file_and_a_failure(folder, page):
    report.refresh(folder)
    folder.audio("cut").unlink()
    page.set_viewport_size({"width": 390, "height": 500})
    page.goto((folder.root / "report.html").as_uri() + "#cut")
    item = page.locator("#cut")
    item.get_by_text("audio/cut.wav is missing").wait_for()
    asked, answered = item.locator(".said").first.locator("> pre").all_text_contents()
    assert "Cut from 1 to 2 s" in asked and '"tool": "cut"' in answered and "\n" in answered
    assert item.get_by_label("Before: audio1").count() == 1 and not page.locator("audio:not([aria-label])").count()
    assert item.locator(".step > div").first.bounding_box()["width"] > 300
    assert item.locator(".legend").inner_text().split() == ["removed", "changed"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.evaluate("location.hash = 'refused'")
    page.get_by_text("The edit failed, so this is").wait_for()
    page.evaluate("location.hash = 'cut'")
    page.wait_for_function("scrollY < 400")
    bar = page.locator("nav").bounding_box()
    assert item.bounding_box()["y"] >= bar["y"] + bar["height"] - 1


def test_a_step_that_is_stored_in_stretches_plays_them_in_turn(tmp_path, page):
    rounds = [{"tool": "reverse"}], [QUIETER | {"target": between(2, 3)}]
    report.refresh(folder := run_of(tmp_path, {"a": ("Flip it, and down 6 dB from 2 to 3 s", *rounds)}))
    page.goto((folder.root / "report.html").as_uri())
    player = page.locator(".plan .joined")
    stretches = json.loads(player.get_attribute("data-stretches"))
    assert [".new." in address for address, *_ in stretches] == [False, True, False]
    assert np.ravel([each[2:] for each in stretches]) == pytest.approx([0, 2, 2, 3, 3, 4], abs=0.05)
    page.evaluate(
        """() => { const play = Audio.prototype.play; window.begun = [];
            Audio.prototype.play = function () { begun.push(this.currentTime); return play.call(this); }; }"""
    )
    player.get_by_label("Time").evaluate("time => (time.value = 1.8)")
    player.get_by_role("button", name="Play").click()
    page.wait_for_function("begun.length === 3")
    assert page.evaluate("begun") == pytest.approx([1.8, 0, 3], abs=0.05)
    player.get_by_role("button", name="Play").wait_for()


def test_a_link_to_the_last_row_shows_it_and_back_finds_what_was_open(folder, page):
    report.refresh(folder)
    page.set_viewport_size({"width": 800, "height": 260})
    page.goto((folder.root / "report.html").as_uri() + "#refused")
    page.wait_for_function("document.getElementById('refused').getBoundingClientRect().top < 100")
    titles = opened(page, 0).locator(".said > summary").all_text_contents()
    assert len(set(titles)) == len(titles) == 3
    page.goto("about:blank")
    page.go_back()
    assert page.locator(".item[open] .id").all_text_contents() == [ODD_ID, "refused"]


def test_an_attempt_s_time_leaves_out_the_wait_for_its_instruction():
    traced = history.TracedItem()
    traced.add({"event": "model_call", "seconds": 2}, 300)
    traced.add({"event": "model_call", "seconds": 1}, 1.5)
    assert traced.rounds[0].sections[0].seconds == 3.5


def between(start_s, end_s):
    return {"start_s": start_s, "end_s": end_s}


@pytest.mark.parametrize(
    ("tool", "args", "of_input", "of_output"),
    [
        ("trim", {"keep": between(1, 3)}, {"kept": [1, 3], "removed": [0, 1, 3, 6]}, {"kept": [0, 2]}),
        ("swap", {"one": between(1, 2), "other": between(3, 5)}, {"moved": [1, 2, 3, 5]}, {"moved": [1, 3, 4, 5]}),
    ],
)
def test_the_frames_say_what_was_kept_and_what_was_moved(tool, args, of_input, of_output):
    clip, events = noise(6), []
    Renderer({"audio1": clip}, context(events)).render(Plan(steps=[Step(id="s1", tool=tool, args=args)]))
    read = InputRead(name="audio1", sha256=clip.sha256, rate_hz=clip.rate_hz, channels=1, frames=clip.frames)
    traced = history.TracedItem()
    for event in (read, *events, ItemEnded(status="verified", notes=[], output=events[-1].output)):
        traced.add(event.model_dump(mode="json"), 0)
    for name, wanted in (("audio1", of_input), ("output", of_output)):
        for kind, edges_s in wanted.items():
            assert np.ravel(marks.of(traced, name)[kind]) / 1000 == pytest.approx(edges_s, abs=0.03)
