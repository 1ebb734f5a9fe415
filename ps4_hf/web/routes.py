"""What the browser can ask for. Every change is a PUT or a DELETE, which browsers don't let other sites send."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ..annotations.timeline import parse_time
from ..audio import clock
from . import steps
from .downloads import result_name, voice_name, write_result, zip_blocks
from .jobs import BackgroundJob, BackgroundJobs
from .meeting import Meeting, new_id
from .models import Models

STATIC = Path(__file__).parent / "static"
MOST_SPEAKERS = 100


class Routes:
    def __init__(self, models: Models, jobs: BackgroundJobs, folder: Path) -> None:
        self.models, self.jobs, self.folder = models, jobs, folder
        self.meetings: dict[str, Meeting] = {}

    def app(self) -> Starlette:
        of_a_meeting = [
            Route("/state", lambda request: JSONResponse(self._meeting(request).state())),
            Route("/sound", lambda request: FileResponse(self._meeting(request).sound)),
            Route("/job", self.job),
            Route("/job", self.cancel, methods=["DELETE"]),
            Route("/everyone", self.find_everyone, methods=["PUT"]),
            Route("/person", self.extract_one, methods=["PUT"]),
            Route("/transcript", self.transcribe, methods=["PUT"]),
            Route("/speakers/{speaker}", self.voice),
            Route("/speakers/{speaker}", self.rename, methods=["PUT"]),
            Route("/speakers/{speaker}", self.remove, methods=["DELETE"]),
            Route("/results/zip", self.everything),
            Route("/results/{kind}", self.result),
        ]
        routes = [
            Route("/models", lambda _: JSONResponse(self.models.description())),
            Route("/meetings", self.upload, methods=["PUT"]),
            Mount("/meetings/{meeting}", routes=of_a_meeting),
            Mount("/", StaticFiles(directory=STATIC, html=True)),
        ]
        return Starlette(routes=routes, exception_handlers=dict.fromkeys([ValueError, OSError], _refusal))

    async def upload(self, request: Request) -> Response:
        key = new_id()
        meeting = Meeting(request.query_params.get("name", "recording"), self.folder / key)
        meeting.folder.mkdir()
        await _receive(request, meeting.upload)
        self.meetings[key] = meeting
        self._start(meeting, "everyone", partial(steps.find_everyone, num_speakers=None))
        return JSONResponse(key)

    async def find_everyone(self, request: Request) -> Response:
        text = request.query_params.get("count", "").strip()
        if text and not (text.isdecimal() and 1 <= int(text) <= MOST_SPEAKERS):
            raise ValueError(
                f"The number of people must be from 1 to {MOST_SPEAKERS}. Leave it empty to have it found."
            )
        step = partial(steps.find_everyone, num_speakers=int(text) if text else None)
        return self._start(self._meeting(request), "everyone", step)

    async def extract_one(self, request: Request) -> Response:
        meeting, query = self._meeting(request), request.query_params
        step = partial(steps.extract_one, mute=query.get("mute") != "false")
        if "clip" in query:
            clip = meeting.folder / new_id()
            await _receive(request, clip)
            return self._start(meeting, "person", partial(step, enrollment=clip, origin=query["clip"]))
        times = [query.get(edge, "").strip() for edge in ("start", "end")]
        if not all(times):
            raise ValueError(
                "Mark both the start and the end of a stretch of the person alone, or give a clip of them."
            )
        start, end = map(parse_time, times)
        origin = f"{clock(start)}–{clock(end)}"
        return self._start(meeting, "person", partial(step, enrollment=(start, end), origin=origin))

    async def transcribe(self, request: Request) -> Response:
        return self._start(self._meeting(request), "transcript", steps.transcribe)

    async def job(self, request: Request) -> Response:
        job = self._meeting(request).job
        return JSONResponse({key: getattr(job, key) for key in ("kind", "running", "stage", "seconds", "error")})

    async def cancel(self, request: Request) -> Response:
        job = self._meeting(request).job
        if job:
            job.cancel()
        return JSONResponse(None)

    async def rename(self, request: Request) -> Response:
        meeting = self._meeting(request)
        meeting.rename(meeting.speaker(request.path_params["speaker"]), request.query_params.get("name", ""))
        return JSONResponse(meeting.state())

    async def remove(self, request: Request) -> Response:
        meeting = self._meeting(request)
        _check_idle(meeting)
        removed = meeting.speaker(request.path_params["speaker"])
        meeting.set_speakers([speaker for speaker in meeting.speakers if speaker is not removed])
        return JSONResponse(None)

    async def voice(self, request: Request) -> Response:
        meeting = self._meeting(request)
        speaker = meeting.speaker(request.path_params["speaker"])
        return FileResponse(meeting.voice(speaker.id), filename=voice_name(meeting, speaker))

    def result(self, request: Request) -> Response:
        """Not async, so that Starlette writes a long transcript in a thread."""
        meeting = self._meeting(request)
        folder = Path(tempfile.mkdtemp(dir=meeting.folder))
        path = write_result(meeting, request.path_params["kind"], folder)
        return FileResponse(path, filename=path.name, background=BackgroundTask(shutil.rmtree, folder))

    async def everything(self, request: Request) -> Response:
        meeting = self._meeting(request)
        headers = {"content-disposition": f"attachment; filename*=utf-8''{quote(result_name(meeting, 'zip'))}"}
        return StreamingResponse(zip_blocks(meeting), headers=headers, media_type="application/zip")

    def _meeting(self, request: Request) -> Meeting:
        if request.path_params["meeting"] not in self.meetings:
            raise ValueError("That recording was deleted when ps4 serve last stopped. Choose it again.")
        return self.meetings[request.path_params["meeting"]]

    def _start(self, meeting: Meeting, kind: str, step: Callable[[BackgroundJob, Meeting, Models], None]) -> Response:
        _check_idle(meeting)
        meeting.job = self.jobs.start(kind, lambda job: step(job, meeting, self.models))
        return JSONResponse(None)


def _check_idle(meeting: Meeting) -> None:
    if meeting.job and meeting.job.running:
        raise ValueError("This recording is being worked on. Wait for that, or cancel it.")


async def _receive(request: Request, path: Path) -> None:
    try:
        with path.open("wb") as file:
            async for chunk in request.stream():
                file.write(chunk)
    except (ClientDisconnect, OSError) as error:
        path.unlink(missing_ok=True)
        raise OSError(f"The file couldn't be copied into the temporary folder: {error}") from error


def _refusal(_request: Request, error: Exception) -> Response:
    return JSONResponse({"error": str(error)}, 400)
