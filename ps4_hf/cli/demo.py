"""`ps4 demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..io.files import check_output
from ..pretrained import MINI
from .startup import importing

if TYPE_CHECKING:
    from ..extraction.extractor import PS4Extractor

OWN_FOLDER = Path("ps4-demo")


def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="For the audio and picture.")] = OWN_FOLDER,
    overwrite: Annotated[bool, Option("--overwrite", help=f"Replace files outside {OWN_FOLDER} too.")] = False,
) -> None:
    """Take two synthesized voices apart, offline. With the Hub, also give each person in a conversation a track."""
    with importing():
        from ..extraction.extractor import PS4Extractor
        from .demo_voices import CONVERSATION, FILES, run_demo, track_file

    for path in [*(output / name for name in (*FILES, CONVERSATION)), *output.glob(track_file("*"))]:
        check_output(path, overwrite or output == OWN_FOLDER)
    model = PS4Extractor.from_pretrained(MINI)
    print(f"Two synthesized voices talk at once; {MINI}, the small bundled model, extracts each.")
    for name, (before, after) in run_demo(model, output).items():
        print(f"  {name:9} SI-SDR {before:4.1f} dB -> {after:4.1f} dB, a gain of {after - before:.1f} dB")
    print(f"In {output}: {', '.join(FILES)}")
    _show_conversation(model, output)


def _show_conversation(model: "PS4Extractor", output: Path) -> None:
    from .. import audio
    from ..extraction.tracks import extract_tracks
    from .demo_voices import CONVERSATION, conversation, track_file

    recording, script = conversation()
    try:
        tracks = extract_tracks(model, recording)
    except OSError as error:  # no file is read or written here, so it is the Hub's
        print(f"Left out: finding the people in a conversation, which needs a download ({error.__cause__ or error}).")
        return
    print("\nNow they take turns, and one cuts in:")
    for name, spans in script.items():
        print(f"  {name:9} talks at {_times(spans)}")
    print(f"Given only the recording, {len(tracks)} found:")
    audio.write(output / CONVERSATION, recording)
    for name, track in tracks.items():
        audio.write(output / track_file(name), track.audio)
        print(f"  {name:9} talks at {_times(track.speech)}")
    print(f"In {output}: {', '.join([CONVERSATION, *map(track_file, tracks)])}")


def _times(spans: list[tuple[float, float]]) -> str:
    return ", ".join(f"{start:.1f}-{end:.1f} s" for start, end in spans)
