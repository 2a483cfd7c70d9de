"""`hopgraph download`: the public data sets, and spaCy's model."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from hopgraph.errors import UserError
from hopgraph.pipeline.coreference import SPACY_MODEL
from hopgraph.pipeline.datasets import DATASETS

SPACY_MODEL_VERSION = "3.8.0"


def download(name: str, output: str | None = None) -> str:
    """Gives a line on what it did."""
    if name == "spacy-model":
        if output:
            raise UserError("spacy-model goes into this Python environment. Leave --output out.")
        _install_spacy_model()
        return f"Installed {SPACY_MODEL}."
    folder = Path(output or f"data/raw/{name}").resolve()
    dataset = DATASETS[name]
    if dataset.manual_download:
        raise UserError(
            f"{name} has to be fetched by hand. Get {dataset.manual_download}, and put them in {folder}."
        )
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} holds files already. Give --output an empty folder.")
    _fetch(dataset.hub_repository, dataset.hub_files, folder)
    return f"Downloaded {name} to {folder}."


def _fetch(repository: str, files: tuple[str, ...], folder: Path) -> None:
    """The folder appears only when it is whole, or half a data set would be taken for all of it.

    Each file is saved with "-" for "/".
    """
    from huggingface_hub import hf_hub_download

    partial = folder.with_name(f"{folder.name}.partial")  # kept, so that another try goes on from here
    try:
        fetched = [
            hf_hub_download(repository, file, repo_type="dataset", local_dir=partial) for file in files
        ]
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        address = f"https://huggingface.co/datasets/{repository}/resolve/main"
        wanted = "".join(f"\n  {address}/{file}  as  {file.replace('/', '-')}" for file in files)
        cause = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0].rstrip(".")
        raise UserError(
            f"The download failed ({cause}). Get these, and put them in {folder}:{wanted}"
        ) from error
    (whole := partial / "whole").mkdir(exist_ok=True)
    for file, path in zip(files, fetched, strict=True):
        Path(path).replace(whole / file.replace("/", "-"))
    whole.replace(folder)
    shutil.rmtree(partial)


def _install_spacy_model() -> None:
    """It is not on PyPI. conda-forge has it, and so has spaCy's own download from GitHub."""
    if shutil.which("micromamba"):
        with tempfile.TemporaryDirectory() as work:
            options = ["--quiet", "--yes", "--no-deps", "--override-channels", "--channel", "conda-forge"]
            package = f"spacy-model-{SPACY_MODEL}={SPACY_MODEL_VERSION}"
            _run("micromamba", "create", *options, "--prefix", f"{work}/env", package)
            # In an environment with no Python, the package and its metadata lie at the top.
            for found in Path(work, "env").glob(f"{SPACY_MODEL}*"):
                shutil.copytree(found, Path(sysconfig.get_path("purelib"), found.name), dirs_exist_ok=True)
    else:
        _run(sys.executable, "-m", "spacy", "download", SPACY_MODEL)
    _run(sys.executable, "-c", f"import importlib.metadata as m; m.version({SPACY_MODEL!r})")


def _run(*command: str) -> None:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        cause = (result.stderr.strip() or result.stdout.strip() or "no message").splitlines()[-1]
        raise UserError(
            f"{SPACY_MODEL} could not be fetched ({cause}). Get its wheel from https://github.com/explosion/"
            f"spacy-models/releases/tag/{SPACY_MODEL}-{SPACY_MODEL_VERSION}, and install that with pip."
        )
