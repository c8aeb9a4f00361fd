"""Define the addresses that the page calls. None of them takes a path: each looks its file up in the open work."""

import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from agent.report import details, templating
from agent.trace import audio
from agent.validation import explain
from agent.web import actions, sound
from agent.web.studio import Studio, plain_name
from agent.web.work import Work
from tools.audio.clip import Clip
from tools.errors import AgentError
from tools.media import reading
from tools.storage import file_name

MAX_ACTION_BYTES = 100_000
MAX_NAME_CHARACTERS = 120


def application(studio: Studio, prefix: str, max_upload_mb: int) -> Starlette:
    routes = [
        Route("/progress", _progress),
        Route("/view", _view),
        Route("/scene", _scene),
        Route("/act", _act, methods=["POST"], max_body_size=MAX_ACTION_BYTES),
        Route("/cancel", _cancel, methods=["POST"]),
        Route("/upload", _upload, methods=["POST"], max_body_size=max_upload_mb * 1_000_000),
        Route("/audio/{sha256}", _audio),
        Route("/peaks/{sha256}", _peaks),
        Route("/peaks/{input}/{track:int}", _track_peaks),
        Route("/video", _video),
        Route("/stored/{sha256}", _stored),
        Route("/download/{number:int}", _download),
        Route("/details", _details),
        Route("/rounds.css", lambda _: FileResponse(templating.FOLDER / "rounds.css")),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    app = Starlette(routes=[Mount(prefix, routes=routes)], exception_handlers={AgentError: _refused, OSError: _refused})
    app.state.studio, app.state.max_upload_mb = studio, max_upload_mb
    return app


def _refused(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400)


def _studio(request: Request) -> Studio:
    studio: Studio = request.app.state.studio
    return studio


def _work(request: Request) -> Work:
    if not (work := _studio(request).work):
        raise HTTPException(404)
    return work


def _clip(request: Request) -> Clip:
    if not (clip := _work(request).clips.get(request.path_params["sha256"])):
        raise HTTPException(404)
    return clip


async def _progress(request: Request) -> Response:
    """The page says where it is looking, so that those words are heard first."""
    shown_s = request.query_params.get("shown_s", "")
    return JSONResponse(_studio(request).progress(int(shown_s) if re.fullmatch("[0-9]{1,9}", shown_s) else None))


def _view(request: Request) -> Response:
    return JSONResponse(_studio(request).view_for_page() | {"max_upload_mb": request.app.state.max_upload_mb})


def _scene(request: Request) -> Response:
    return JSONResponse(_work(request).scene())


async def _act(request: Request) -> Response:
    try:
        action = actions.ANY.validate_json(await request.body())
    except ValidationError as error:
        return PlainTextResponse(explain(error), 400)
    _studio(request).submit(action)
    return Response(status_code=202)


async def _cancel(request: Request) -> Response:
    _studio(request).cancel()
    return Response(status_code=202)


async def _upload(request: Request) -> Response:
    """Take the body as a file, and answer with the number by which an action can use it. Its name chooses no folder."""
    studio, title = _studio(request), request.query_params.get("name", "")[-MAX_NAME_CHARACTERS:] or "recording"
    path = Path(tempfile.mkdtemp(dir=studio.scratch)) / plain_name(title)
    try:
        with path.open("wb") as file:
            async for block in request.stream():
                file.write(block)
    except BaseException:
        shutil.rmtree(path.parent)
        raise
    return JSONResponse(studio.uploads.add(path, title))


def _audio(request: Request) -> Response:
    return sound.as_wav(_clip(request), request.headers.get("range"))


def _peaks(request: Request) -> Response:
    return Response(sound.peaks(_clip(request)), media_type="application/octet-stream")


def _track_peaks(request: Request) -> Response:
    files, name, track = (
        _work(request).steering.session.files,
        request.path_params["input"],
        request.path_params["track"],
    )
    if not (source := files.sources.get(name)) or not 1 <= track <= source.tracks:
        raise HTTPException(404)
    clip = files.clips[name] if track == source.track else reading.read(source.path, track)
    peaks = sound.peaks(clip.fitted(clip.to_frames(files.clips[name].duration_s)))
    return Response(peaks, media_type="application/octet-stream")


def _video(request: Request) -> Response:
    work = _work(request)
    if not work.has_picture:
        raise HTTPException(404)
    return FileResponse(work.steering.source.path, media_type="video/mp4")  # Browsers go by the content.


def _stored(request: Request) -> Response:
    sha256 = request.path_params["sha256"]
    for folder in _trace_folders(request) if re.fullmatch("[0-9a-f]{64}", sha256) else ():
        with suppress(*audio.Unreadable):
            return sound.as_wav(audio.Streamed(audio.stretches(folder, sha256)), request.headers.get("range"))
    raise HTTPException(404)


def _download(request: Request) -> Response:
    if not (path := _studio(request).downloads.get(request.path_params["number"])):
        raise HTTPException(404)
    return FileResponse(path, filename=path.name, media_type="application/octet-stream")


def _details(request: Request) -> Response:
    parts = [details.render_rounds(own, "stored/") for own in _trace_folders(request)]
    return HTMLResponse("".join(parts))


def _trace_folders(request: Request) -> list[Path]:
    """Return the folder of the run's item from which the work carried on, if any, and then its own."""
    work = _work(request)
    item = work.record.origin.item
    return [*([Path(file_name(item))] if item else []), work.steering.folder]
