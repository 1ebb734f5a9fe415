"""Put a corpus on the Hub, or offer an existing repository the files that stock `datasets` needs."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..io import hub
from ..io.tables import read_text
from . import layout
from .card import is_template, updated_card
from .rows import Rows, audio_files, read_rows
from .stock import metadata_files, publishable, write_card, write_metadata
from .stores import Repository, Store, open_folder, source_files

FILES_PER_COMMIT = 500  # larger commits time out, and many small ones meet the Hub's limit on commits
FILES_PER_FOLDER = 10_000  # the Hub refuses more


def push(
    folder: str | os.PathLike[str],
    repo_id: str,
    *,
    public: bool = False,
    license: str | None = None,
    overwrite: bool = False,
    token: hub.Token = None,
) -> str:
    """Upload a corpus, with its metadata and card, and return the repository's address.

    Only the corpus's own files go up, audio first, so that an interrupted push leaves no rows without their audio.
    Pushing again carries on. Subsets that only the repository has are kept.

    Args:
        public: Make a new repository public, or allow pushing to one that is. By default it is private.
        license: The card's licence, such as "cc-by-4.0". By default none is stated.
        overwrite: Replace subsets that the repository holds with other rows.
    """
    local = open_folder(folder)
    parts = publishable(local)
    audio = sorted({rows.part.path(file) for rows in parts for column in layout.AUDIO for file in rows.files(column)})
    for crowded, count in Counter(path.rpartition("/")[0] for path in audio).most_common(1):
        if count > FILES_PER_FOLDER:
            limit = f"the Hub takes {FILES_PER_FOLDER:,} in a folder; build the corpus as several subsets"
            raise ValueError(f"{local.describe(crowded)}: it has {count:,} files, and {limit}")
    write_metadata(local, parts)
    write_card(local, parts, license)

    advice = "offer someone else's repository a --pull-request"
    repo, is_private = hub.create_repo(hub.Repo(repo_id, "dataset", token=token), not public, if_forbidden=advice)
    if not public and not is_private:
        raise PermissionError(f"{repo.id}: this repository is public; add --public if anyone may hear this audio")
    remote = Repository(repo.current())
    subsets = {part.subset for part in local.parts}
    replaced = [part for part in remote.parts if part.subset in subsets]
    if not overwrite and (changed := _differing(local, remote, replaced)):
        raise FileExistsError(f"{remote.describe(changed[0])}: it differs from the folder's; --overwrite replaces it")
    kept = [read_rows(remote, p) for p in remote.parts if p.subset not in subsets and remote.has(p.metadata)]
    if clash := [rows.part for rows in kept if rows.part.root in {part.root for part in local.parts}]:
        raise FileExistsError(f"{remote.describe(clash[0].table)}: it uses the same folders as this corpus")

    card, remote_card = read_text(local.root / layout.CARD), _card(remote)
    if remote_card is not None and is_template(card):
        card = remote_card
    card = updated_card(card, sorted(parts + kept, key=lambda rows: rows.part.subset.casefold()), license)
    tables = [path for part in local.parts for path in _tables(part) if local.has(path)]
    old = {
        p for part in replaced for p in [*_tables(part), *map(part.path, audio_files(remote, part))] if remote.has(p)
    }

    for first in range(0, len(audio), FILES_PER_COMMIT):
        batch = {path: local.root / path for path in audio[first : first + FILES_PER_COMMIT]}
        message = f"Add audio files {first + 1} to {first + len(batch)} of {len(audio)}"
        hub.commit(repo, batch, message)
    files: dict[str, Path | bytes] = {**{path: local.root / path for path in tables}, layout.CARD: card.encode()}
    files.update(metadata_files(parts + kept))
    stale = sorted(old - {*audio, *tables}) if overwrite else []
    return str(hub.commit(repo, files, f"Add {', '.join(sorted(subsets))}", stale).repo_url)


def propose(
    repo_id: str, folder: str | os.PathLike[str] | None = None, *, license: str | None = None, token: hub.Token = None
) -> str:
    """Open a pull request with only the metadata files and the card's configurations, and return its address.

    They are made from the repository's own tables, so no audio is downloaded. If a `folder` is given, it must be a
    copy of the repository, or of some of its subsets.
    """
    repo = hub.Repo(repo_id, "dataset", token=token)
    remote = Repository(repo.current())
    if not remote.parts:
        raise FileNotFoundError(f"{repo_id}: there is no corpus in it to describe; push one without --pull-request")
    if folder is not None and (changed := _differing(local := open_folder(folder), remote, local.parts)):
        raise ValueError(f"{local.describe(changed[0])}: {repo_id} lacks this file or has another version of it")
    parts: Sequence[Rows] = publishable(remote)
    files = metadata_files(parts)
    files[layout.CARD] = updated_card(_card(remote), parts, license).encode()
    remote.fetch(filter(remote.has, files))
    if all(remote.has(path) and (remote.root / path).read_bytes() == data for path, data in files.items()):
        raise ValueError(f"{repo_id}: it already has these files, so there is nothing to propose")
    opened = hub.commit(
        repo,
        files,
        "Make the subsets loadable with datasets.load_dataset",
        create_pr=True,
        commit_description=(
            "Adds a metadata.parquet for each subset, made from its table and activity labels, and lists the subsets "
            "as configurations in the card's YAML. No audio or table changes."
        ),
    )
    return str(opened.pr_url)


def _tables(part: layout.Part) -> list[str]:
    return [part.table, part.activity, part.overlaps, part.solos, part.statistics, part.mapping, part.metadata]


def _card(remote: Repository) -> str | None:
    if not remote.has(layout.CARD):
        return None
    remote.fetch([layout.CARD])
    return read_text(remote.root / layout.CARD)


def _differing(local: Store, remote: Store, parts: Sequence[layout.Part]) -> list[str]:
    """The parts' tables and label files that the two don't both hold with the same bytes."""
    held = [(store, [part for part in parts if part in store.parts]) for store in (local, remote)]
    paths = sorted({path for store, own in held for path in source_files(store, own)})
    remote.fetch(filter(remote.has, paths))
    same = (
        p
        for p in paths
        if local.has(p) and remote.has(p) and (local.root / p).read_bytes() == (remote.root / p).read_bytes()
    )
    return sorted(set(paths) - set(same))
