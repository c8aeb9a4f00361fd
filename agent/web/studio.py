"""The studio holds the open work, turns the page's actions into jobs, and saves after each."""

import logging
import re
import shutil
import uuid
import zipfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

from agent.session import finished_item, saved
from agent.session.editor import Editor
from agent.session.results import unless_cancelled
from agent.session.session import Session
from agent.session.steering import Steering
from agent.web import actions, saved_work, view
from agent.web.job_queue import Jobs, QueuedJob, explained
from agent.web.saved_work import Origin, SavedWorks, WorkRecord
from agent.web.uploads import Uploads
from agent.web.work import Work
from tools.errors import AgentError, InputError, readable
from tools.storage import file_name, temporary_folder

LISTENS_UNASKED_S = 300  # Listening to more takes minutes on a laptop, so the person decides.
MAX_NAME_BYTES = 200
MOST_DOWNLOADS = 3  # A browser drops some of many downloads at once, so more files come as one archive.
TITLES = {"export": "Exporting", "open": "Opening", "reopen": "Opening", "close": "Closing", "delete": "Deleting"}


class Studio:
    def __init__(self, editor: Editor, folder: Path) -> None:
        self._editor, self._saved = editor, SavedWorks(folder)
        self._stack = ExitStack()
        self.scratch = self._stack.enter_context(temporary_folder())  # for uploads and downloads
        self.uploads = Uploads()
        self.work: Work | None = None
        self.downloads: dict[int, Path] = {}
        self._download_numbers, self._export_notes = count(1), list[str]()
        self._held = ExitStack()  # the lock of the open work
        self.view: dict[str, Any] = {}
        self._unseen_errors = list[str]()
        self._publish(None)
        self.jobs = Jobs(self._publish, self._when_idle)
        self._handlers = [self.jobs, logging.StreamHandler()]
        for handler in self._handlers:
            logging.getLogger("agent").addHandler(handler)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self.jobs.stop()
        if self.work:
            self.work.listening.stop()
        for handler in self._handlers:
            logging.getLogger("agent").removeHandler(handler)
        with self._stack, self._held:
            if self.work and not self.work.is_saved and not self.jobs.is_busy:
                self.work.save()

    def begin(self, paths: Sequence[Path], item_id: str | None = None, track: int | None = None) -> None:
        """Open what the command names, and raise if that fails. With no paths, go on with the latest work."""
        if item_id is not None and not (len(paths) == 1 and paths[0].is_dir()):
            raise InputError("--id names an item of a run folder, so give one such folder")
        if paths:
            self.jobs.add("Opening", lambda _: self._open_paths(paths, item_id, track)).done.result()
        elif names := self._saved.names():
            self.submit(actions.OnSaved(do="reopen", work=names[0]))

    def submit(self, action: actions.Action) -> None:
        """Listening goes on beside the jobs. Everything else waits its turn."""
        if self.work and action.do == "listen":
            self.jobs.notice = ""
            self.work.listening.start(lambda: self.jobs.is_busy)
        elif self.work and action.do == "stop_listening":
            self.work.listening.stop()
        else:
            self.jobs.add(_title(action), lambda job: self._run(action, job), is_instruction=action.do == "tell")

    def progress(self, shown_s: float | None = None) -> dict[str, Any]:
        progress = self.jobs.progress()
        if not (work := self.work):
            return progress
        listening = work.listening
        listening.shown_s = listening.shown_s if shown_s is None else shown_s
        if progress["job"]:
            progress["job"]["share_done"] = work.steering.session.share_done
        under_way = {"doing": listening.doing, "share_done": listening.share_done, "notice": self.jobs.notice}
        return progress | {
            "listening": under_way if listening.is_running else None,
            "scene_revision": listening.revision,
        }

    def view_for_page(self) -> dict[str, Any]:
        """Tell each error once, so that none is lost to the next job and none comes back on a reload."""
        errors = [self._unseen_errors.pop(0) for _ in range(len(self._unseen_errors))]
        return self.view | {"error": " ".join(errors) or None}

    def cancel(self) -> None:
        self.jobs.cancel()
        if self.work:
            self.work.steering.session.cancel()

    def _run(self, action: actions.Action, job: QueuedJob) -> None:
        if isinstance(action, actions.OnSaved):
            if action.do == "delete":
                self._saved.delete(action.work)
            else:
                self._reopen(action.work)
        elif isinstance(action, actions.Open):
            self._open_uploads(action.uploads, job)
        elif not (work := self.work):
            raise InputError("open a recording first")
        elif isinstance(action, actions.Export):
            self._export(work, action, job)
        elif action.do == "close":
            work.save()
            self._close()
        else:
            if isinstance(action, actions.WholeJob):
                with self.uploads.used([] if action.upload is None else [action.upload]) as files:
                    work.run_job(action, next(iter(files), None))
            else:
                _edit(work, action, job)
            try:
                work.save()
            except OSError as error:
                raise AgentError(f"The edit is made, and will be saved as soon as it can be: {error}") from error

    def _open_uploads(self, numbers: Sequence[int], job: QueuedJob) -> None:
        with self.uploads.used(numbers) as files:
            session = unless_cancelled(job.watch, partial(self._editor.open, *files))
        session.rename_originals([Path(path.name) for path in files])  # A browser does not tell their folder.
        self._start(uuid.uuid4().hex[:16], ", ".join(files.values()), session)

    def _open_paths(self, paths: Sequence[Path], item_id: str | None, track: int | None) -> None:
        """Work is found again by its paths, for as long as the files there are unchanged."""
        first, editor = paths[0], self._editor
        if missing := [path for path in paths if not path.exists()]:
            raise InputError(f"{missing[0]}: no such file")
        if first.is_dir() and len(paths) > 1:
            raise InputError("give one folder, or files")
        item = None
        if first.is_dir() and not (first / saved.NAME).is_file():
            found = finished_item.read(first, item_id)
            item_id, item = found.id, first / "items" / file_name(found.id)
        files = [item / "result.json", *sorted(first.glob(f"{finished_item.CONTINUED}/*"))] if item else paths
        name = saved.name_for(files, item_id, track)
        title = readable(", ".join(filter(None, [*(path.resolve().name for path in paths), item_id])))
        if name in self._saved.names():
            self._reopen(name)
        elif item:
            self._start(name, title, editor.resume(first, item_id), item=item)
        elif first.is_dir():
            self._start(name, title, editor.reopen(first))
        else:
            self._start(name, title, editor.open(*paths, track=track))

    def _start(self, name: str, title: str, session: Session, item: Path | None = None) -> None:
        record = WorkRecord(title=title, origin=Origin(item=readable(str(item.absolute())) if item else None))
        record.exchanges = saved_work.of_item(item, session) if item else []
        self._open(name, record, lambda: session)

    def _reopen(self, name: str) -> None:
        record = saved_work.read(folder := self._saved.folder(name))
        self._open(name, record, lambda: self._editor.reopen(folder))

    def _when_idle(self) -> bool:
        """Save what was heard, or what a full disk kept from being saved. Return whether there is an error to tell."""
        if not (work := self.work):
            return False
        if not work.is_saved:
            with suppress(OSError):
                work.save()
        return bool(work.listening.errors)

    def _open(self, name: str, record: WorkRecord, opened: Callable[[], Session]) -> None:
        """If this fails, the earlier work stays open."""
        if self.work and not self.work.is_saved:
            self.work.save()
        with ExitStack() as stack:
            stack.callback(self._saved.take(name).release)
            work = Work(Steering(opened()), record, self._saved.root / name)
            work.save()
            self._close()
            self.work, self._held = work, stack.pop_all()
        if max(clip.duration_s for clip in work.steering.session.renderer.inputs.values()) <= LISTENS_UNASKED_S:
            self.submit(actions.Plain(do="listen"))

    def _close(self) -> None:
        if self.work:
            self.work.listening.stop()
        self._held.close()
        self.work = None
        self._drop_downloads()

    def _export(self, work: Work, action: actions.Export, job: QueuedJob) -> None:
        self._drop_downloads()
        folder = self.scratch / "downloads"
        folder.mkdir()
        path = folder / f"{Path(plain_name(work.record.title)).stem}.edited{action.suffix}"
        try:
            self._export_notes = work.steering.session.write(action.kind, path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), path.name)) from error
        if len(written := sorted(folder.iterdir())) > MOST_DOWNLOADS:
            with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
                for each in written:
                    job.stop_if_cancelled()
                    archive.write(each, readable(each.name))
            written = [path.with_suffix(".zip")]
        job.stop_if_cancelled()
        self.downloads = {next(self._download_numbers): each for each in written}

    def _drop_downloads(self) -> None:
        self.downloads, self._export_notes = {}, []
        shutil.rmtree(self.scratch / "downloads", ignore_errors=True)

    def _publish(self, error: str | None) -> None:
        """Replace the view whole, so that a request never sees the session halfway through a job."""
        self._unseen_errors += filter(None, [error])
        if self.work:
            self.work.note_shown()
            while errors := self.work.listening.errors:
                self._unseen_errors.append(f"Listening stopped: {explained(errors.pop(0), 'Listening')}")
        self.view = {
            "work": view.of(self.work) if self.work else None,
            "saved": [] if self.work else self._saved.listing(),
            "downloads": [{"number": number, "name": readable(path.name)} for number, path in self.downloads.items()],
            "export_notes": self._export_notes,
            "error": error,
        }


def _title(action: actions.Action) -> str:
    match action:
        case actions.Tell():
            return action.text
        case actions.Apply() | actions.WholeJob():
            return action.tool.replace("_", " ").capitalize()
    return TITLES.get(action.do, "Editing")


def plain_name(title: str) -> str:
    """Return a name that is safe for a file in any folder, and is the title wherever that can be."""
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", title).encode()[-MAX_NAME_BYTES:].decode(errors="ignore")
    return file_name(name.lstrip(". ") or "recording")


def _edit(work: Work, action: actions.Action, job: QueuedJob) -> None:
    steering = work.steering
    match action:
        case actions.Tell():
            work.tell(action, job)
        case actions.Choose():
            work.choose(action.rival, job)
        case actions.Plain(do="keep_attempt"):
            work.keep_attempt()
        case actions.Apply():
            work.apply(action)
        case actions.Switch(place=int(place)):
            steering.switch_place(action.step, place, action.on)
        case actions.Switch():
            steering.switch(action.step, action.on)
        case actions.Move():
            steering.move_place(action.step, action.place, *work.selected(action.selection))
        case actions.Amount():
            steering.set_amount(action.step, action.name, action.value)
        case actions.Plain(do="undo"):
            steering.undo()
        case actions.Plain(do="redo"):
            steering.redo()
        case actions.Correct():
            work.correct(action)
        case actions.NameSpeaker():
            steering.session.transcript.name_speaker(action.speaker, action.name)
