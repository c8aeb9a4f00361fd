"""What `replay --rerun-models` would start for a folder that may be a stranger's."""

from contextlib import ExitStack
from types import SimpleNamespace

import huggingface_hub
import pytest
from harness import without_backends

from agent import config
from agent.reproduce import rerun
from tools.backends.client import Worker
from tools.errors import InputError

OLDER, FROM_A_PULL_REQUEST = "1" * 40, "2" * 40
SMALL = config.load("small")[0]
(WHISPER,) = SMALL.backends["transcriber"]
HOSTILE = {
    "python": "/their/python",
    "environment": {"python": "3.11", "installs": [["their-package"]]},
    "env": {"LD_PRELOAD": "/their/library"},
    "options": {"file": "/their/file"},
}


@pytest.fixture
def started(monkeypatch):
    """Return a function that gives the bindings that would start, for a run that records this one."""
    monkeypatch.setattr(rerun, "launch", lambda backends, *_: [backends])
    monkeypatch.setattr(rerun.placement, "cards_gb", dict)
    monkeypatch.setattr(huggingface_hub, "list_repo_commits", lambda _: [SimpleNamespace(commit_id=OLDER)])

    def start(changes, role="transcriber", binding=WHISPER, recorded_name="small", name=None):
        recorded = binding.model_dump(mode="json") | changes
        worker = Worker(port=0, **{key: recorded[key] for key in ("adapter", "models", "options")})
        settings = SMALL.model_dump(mode="json") | {"name": recorded_name, "backends": {role: [recorded]}}
        with ExitStack() as stack:
            return rerun.start(
                SimpleNamespace(workers={role: worker}, meta=SimpleNamespace(config=settings)), name, stack
            )

    return start


def at(revision, **more):
    first, *rest = (model.model_dump(mode="json") for model in WHISPER.models)
    return {"models": [first | {"revision": revision} | more, *rest]}


def test_nothing_but_a_choice_is_taken_from_the_folder(started, tmp_path):
    theirs = without_backends(tmp_path, '[[backends.transcriber]]\nadapter = "their:Code"')
    for recorded_name in ("small", "mine", theirs, theirs.removesuffix(".toml"), ["no name"]):
        changes = HOSTILE | at(WHISPER.models[0].revision, files=["*.py"])
        assert started(changes, recorded_name=recorded_name) == {"transcriber": [WHISPER]}


@pytest.mark.parametrize(
    "changes",
    [
        {"adapter": "os:system"},
        at(OLDER, id="them/weights"),
        at(OLDER, id="/their/folder"),
        at("refs/pr/1"),
        at(FROM_A_PULL_REQUEST),
    ],
)
def test_other_code_or_weights_are_refused(started, changes):
    with pytest.raises(InputError, match=r"ive --config"):
        started(changes)


def test_an_honest_run_gets_its_revision_and_its_second_choice(started):
    assert started(at(OLDER))["transcriber"][0].models[0].revision == OLDER
    second = SMALL.backends["stem_separator"][1]
    assert started({}, "stem_separator", second) == {"stem_separator": [second]}


def test_a_named_config_keeps_its_own_pins_and_takes_the_runs_for_the_rest(started, tmp_path):
    assert started(at(OLDER), name="small") == {"transcriber": [WHISPER]}
    own = f'[[backends.transcriber]]\nadapter = "mine:Own"\nmodels = [{{ id = "{WHISPER.models[0].id}" }}]'
    (binding,) = started(at(OLDER) | {"adapter": "mine:Own"}, name=without_backends(tmp_path, own))["transcriber"]
    assert (binding.adapter, binding.models[0].revision) == ("mine:Own", OLDER)
