"""Put a corpus on the Hub, or offer an existing repository the files that stock `datasets` needs."""

import os
import posixpath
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
    Pushing again carries on. Subsets that only the repository has are kept, and so is the text of its card, unless the
    folder's card has text of your own.

    Args:
        public: Make a new repository public, or allow pushing to one that is. By default it is private.
        license: The card's licence, such as "cc-by-4.0". By default none is stated.
        overwrite: Replace subsets that the repository holds with other rows.
    """
    local = open_folder(folder)
    parts = publishable(local)
    audio = sorted({rows.part.path(file) for rows in parts for column in layout.AUDIO for file in rows.files(column)})
    _check_folder_sizes(local, audio)
    write_metadata(local, parts)
    write_card(local, parts, license)

    advice = "offer someone else's repository a --pull-request"
    repo, is_private = hub.create_repo(hub.Repo(repo_id, "dataset", token=token), not public, if_forbidden=advice)
    if not public and not is_private:
        raise PermissionError(f"{repo.id}: this repository is public; add --public if anyone may hear this audio")
    remote = Repository(repo.current())
    subsets = {part.subset for part in local.parts}
    replaced = [part for part in remote.parts if part.subset in subsets]
    if not overwrite:
        _check_unchanged(local, remote, replaced)
    kept = _other_subsets(local, remote)

    card, remote_card = read_text(local.root / layout.CARD), _card(remote)
    if remote_card is not None and is_template(card):
        card = remote_card
    card = updated_card(card, sorted(parts + kept, key=lambda rows: rows.part.subset.casefold()), license)
    tables = [path for part in local.parts for path in _tables(part) if local.has(path)]
    stale = _remote_files(remote, replaced) - {*audio, *tables} if overwrite else set()

    for first in range(0, len(audio), FILES_PER_COMMIT):
        batch = {path: local.root / path for path in audio[first : first + FILES_PER_COMMIT]}
        message = f"Add audio files {first + 1} to {first + len(batch)} of {len(audio)}"
        hub.commit(repo, batch, message)
    files: dict[str, Path | bytes] = {**{path: local.root / path for path in tables}, layout.CARD: card.encode()}
    files.update(metadata_files(parts + kept))
    return str(hub.commit(repo, files, f"Add {', '.join(sorted(subsets))}", sorted(stale)).repo_url)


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
    if folder is not None:
        local = open_folder(folder)
        changed = _differing(local, remote, local.parts)
        if changed:
            raise ValueError(f"{local.describe(changed[0])}: {repo_id} lacks this file or has another version of it")
    parts = publishable(remote)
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


def _check_folder_sizes(local: Store, audio: Sequence[str]) -> None:
    for folder, count in Counter(map(posixpath.dirname, audio)).items():
        if count > FILES_PER_FOLDER:
            limit = f"the Hub takes {FILES_PER_FOLDER:,} in a folder; build the corpus as several subsets"
            raise ValueError(f"{local.describe(folder)}: it has {count:,} files, and {limit}")


def _check_unchanged(local: Store, remote: Store, parts: Sequence[layout.Part]) -> None:
    changed = _differing(local, remote, parts)
    if changed:
        raise FileExistsError(f"{remote.describe(changed[0])}: it differs from the folder's; --overwrite replaces it")


def _other_subsets(local: Store, remote: Store) -> list[Rows]:
    """The published parts of the subsets that only the repository has."""
    subsets = {part.subset for part in local.parts}
    roots = {part.root for part in local.parts}
    others = [part for part in remote.parts if part.subset not in subsets and remote.has(part.metadata)]
    for part in others:
        if part.root in roots:
            raise FileExistsError(f"{remote.describe(part.table)}: it uses the same folders as this corpus")
    return [read_rows(remote, part) for part in others]


def _remote_files(remote: Store, parts: Sequence[layout.Part]) -> set[str]:
    paths: set[str] = set()
    for part in parts:
        paths.update(filter(remote.has, _tables(part)))
        paths.update(map(part.path, audio_files(remote, part)))
    return paths


def _tables(part: layout.Part) -> list[str]:
    return [part.table, part.activity, part.overlaps, part.solos, part.statistics, part.mapping, part.metadata]


def _card(remote: Repository) -> str | None:
    if not remote.has(layout.CARD):
        return None
    remote.fetch([layout.CARD])
    return read_text(remote.root / layout.CARD)


def _differing(local: Store, remote: Store, parts: Sequence[layout.Part]) -> list[str]:
    """The parts' tables and label files that the two don't both hold with the same bytes."""
    paths: set[str] = set()
    for store in (local, remote):
        paths.update(source_files(store, [part for part in parts if part in store.parts]))
    remote.fetch(filter(remote.has, paths))

    def content(store: Store, path: str) -> bytes | None:
        return (store.root / path).read_bytes() if store.has(path) else None

    return sorted(path for path in paths if content(local, path) != content(remote, path))
