"""`hopgraph download`: the public data sets, spaCy's model, and the bundled sample."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlretrieve
from zipfile import ZipFile

from ...errors import UserError
from ..annotate.coreference import SPACY_MODEL
from ..datasets import DATASETS, Dataset

SPACY_MODEL_VERSION = "3.8.0"
_SAMPLE = Path(__file__).parents[2] / "sample"  # it is installed with the package


def download(name: str, output: str | None = None) -> str:
    """Fetches a data set, spaCy's model or the sample, and returns a message for the user."""
    if name == "spacy-model":
        if output:
            raise UserError("spacy-model goes into this Python environment. Leave --output out.")
        _install_spacy_model()
        return f"Installed {SPACY_MODEL}."
    if name == "sample":
        folder = Path(output or "sample").resolve()
        _require_empty(folder)
        shutil.copytree(_SAMPLE, folder, dirs_exist_ok=True)
        return f"Copied the sample to {folder}."
    folder = Path(output or f"data/raw/{name}").resolve()
    dataset = DATASETS[name]
    if dataset.manual_download:
        raise UserError(
            f"{name} has to be fetched by hand. Get {dataset.manual_download}, and put them in {folder}."
        )
    _require_empty(folder)
    _fetch(dataset, folder)
    return f"Downloaded {name} to {folder}."


def _require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} holds files already. Give --output an empty folder.")


def _fetch(dataset: Dataset, folder: Path) -> None:
    """Downloads a data set's files into `folder`. In a Hugging Face file's name, "/" becomes "-".

    The folder appears only once it is complete, so a partial download is never mistaken for the whole.
    """
    from huggingface_hub import hf_hub_download

    partial = folder.with_name(f"{folder.name}.partial")  # kept, so that another try goes on from here
    fetched: dict[str, Path] = {}
    try:
        for address in dataset.addresses:
            fetched |= _fetch_address(address, dataset.unzipped, partial)
        for file in dataset.hub_files:
            saved = hf_hub_download(dataset.hub_repository, file, repo_type="dataset", local_dir=partial)
            fetched[file.replace("/", "-")] = Path(saved)
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        cause = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0].rstrip(".")
        raise UserError(
            f"The download failed ({cause}). Get these, and put them in {folder}:{_file_list(dataset)}"
        ) from error
    whole = partial / "whole"
    whole.mkdir(exist_ok=True)
    for name, path in fetched.items():
        path.replace(whole / name)
    whole.replace(folder)
    shutil.rmtree(partial)


def _fetch_address(address: str, unzipped: tuple[str, ...], folder: Path) -> dict[str, Path]:
    """Downloads a URL, and returns its path by name. For a zip archive, returns the files in `unzipped`."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / Path(urlsplit(address).path).name
    urlretrieve(address, path)  # it raises if the file is cut short
    if path.suffix != ".zip":
        return {path.name: path}
    with ZipFile(path) as archive:
        members = {Path(member).name: member for member in archive.namelist()}
        return {name: Path(archive.extract(members[name], folder)) for name in unzipped}


def _file_list(dataset: Dataset) -> str:
    hub = f"https://huggingface.co/datasets/{dataset.hub_repository}/resolve/main"
    lines = [f"{hub}/{file}  as  {file.replace('/', '-')}" for file in dataset.hub_files]
    lines += dataset.addresses
    if dataset.unzipped:
        lines.append(f"  and from that archive, {', '.join(dataset.unzipped)}")
    return "".join(f"\n  {line}" for line in lines)


def _install_spacy_model() -> None:
    """Installs spaCy's model, which is not on PyPI, from conda-forge or else from spaCy's GitHub releases."""
    if shutil.which("micromamba"):
        with tempfile.TemporaryDirectory() as work:
            options = ["--quiet", "--yes", "--no-deps", "--override-channels", "--channel", "conda-forge"]
            package = f"spacy-model-{SPACY_MODEL}={SPACY_MODEL_VERSION}"
            _run("micromamba", "create", *options, "--prefix", f"{work}/env", package)
            # In an environment with no Python, the package and its metadata lie at the top.
            for found in Path(work, "env").glob(f"{SPACY_MODEL}*"):
                shutil.copytree(found, Path(sysconfig.get_path("purelib"), found.name), dirs_exist_ok=True)
    else:
        _run(sys.executable, "-P", "-m", "spacy", "download", SPACY_MODEL)
    _run(sys.executable, "-P", "-c", f"import importlib.metadata as m; m.version({SPACY_MODEL!r})")


def _run(*command: str) -> None:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        cause = (result.stderr.strip() or result.stdout.strip() or "no message").splitlines()[-1]
        raise UserError(
            f"{SPACY_MODEL} could not be fetched ({cause}). Get its wheel from https://github.com/explosion/"
            f"spacy-models/releases/tag/{SPACY_MODEL}-{SPACY_MODEL_VERSION}, and install that with pip."
        )
