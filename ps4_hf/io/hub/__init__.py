"""The one way to the Hub. No other module makes a request."""

from .downloads import Repo, Snapshot, Token, dataset_at, download_url, is_repo_id
from .failures import request
from .uploads import commit, create_repo, is_logged_in

__all__ = [
    "Repo",
    "Snapshot",
    "Token",
    "commit",
    "create_repo",
    "dataset_at",
    "download_url",
    "is_logged_in",
    "is_repo_id",
    "request",
]
