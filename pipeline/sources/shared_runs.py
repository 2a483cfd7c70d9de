"""Fetches a run that someone has shared on Hugging Face."""

import os
import re

from ...errors import UserError

_REPOSITORY = re.compile(r"(?P<name>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(?:@(?P<revision>[\w.-]+))?", re.ASCII)
_RUN_FILES = ["run.json", "log.jsonl", "*.safetensors", "fitted/*", "reader/*", "backbone/*"]


def run_folder(run: str) -> str:
    """The local folder of a run, which is downloaded first if `run` names a Hugging Face repository.

    `run` names a repository if it has the form OWNER/NAME[@REVISION] and no local path is called OWNER.
    """
    named = _REPOSITORY.fullmatch(str(run))
    if not named or os.path.lexists(named["owner"]):
        return run
    from huggingface_hub import snapshot_download  # here, since it is slow to import

    try:
        return snapshot_download(named["name"], revision=named["revision"], allow_patterns=_RUN_FILES)
    except Exception as error:  # the Hub's client and its HTTP library share no base class
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"{run} is not a folder here, and could not be fetched from Hugging Face ({cause}). "
            "Check the path or the name, and for a private repository run `hf auth login`."
        ) from error
