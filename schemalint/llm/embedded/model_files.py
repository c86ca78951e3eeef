"""Find the GGUF file behind a `local` model name, fetching and converting it on first use."""

import glob
import os
import tempfile
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from schemalint.errors import SchemalintError

DEFAULT_REPO = "HuggingFaceTB/SmolLM2-360M-Instruct"

_SETTINGS_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
_UNWANTED = ["*/*", "mmproj*"]  # other formats in subfolders, and a vision model's image encoder


def is_local(model: str) -> bool:
    return model == "local" or model.startswith("local/")


def source_of(model: str) -> Path | str:
    """The file or the hub repository that a name stands for. Fetches nothing."""
    source = DEFAULT_REPO if model == "local" else model.removeprefix("local/")
    if source.lower().endswith(".gguf"):
        path = Path(source).expanduser()
        if not path.is_file():
            raise SchemalintError(f"{path}: no such model file")
        return path
    if len(parts := source.split("/")) != 2 or not all(part.strip(".") for part in parts):
        raise SchemalintError(
            f"unknown model {model}: use local, local/PATH.gguf or local/OWNER/REPO"
        )
    return source


def gguf_file(source: Path | str, notify: Callable[[str], None]) -> Path:
    if isinstance(source, Path):
        return source
    stem = source.replace("/", "--")
    if converted := sorted(_cache_folder().glob(f"{glob.escape(stem)}.q?_0.gguf")):
        return converted[0]
    notify(f"Fetching {source} from the Hugging Face hub, unless it is cached")
    folder = _download(source)
    if published := sorted(folder.glob("*.gguf")):
        return published[0]
    return _convert_atomically(folder, stem, notify)


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "schemalint"


def _download(repo: str) -> Path:
    from schemalint.llm.embedded.gguf_conversion import family_of

    def fetch(patterns: list[str]) -> list[Path]:
        try:
            return _fetch(repo, patterns)
        except Exception as error:  # the hub's client passes on its HTTP library's errors too
            reason = " ".join(str(error).split())[:300]
            raise SchemalintError(f"can't fetch {repo} from the hub: {reason}") from None

    if files := fetch([*_SETTINGS_FILES, "*[qQ]8_0.gguf"]):
        if any(file.suffix == ".gguf" for file in files):
            return files[0].parent
        family_of(files[0].parent, repo)
        if weights := fetch(["model*.safetensors"]):
            return weights[0].parent
    raise SchemalintError(f"{repo} has neither safetensors weights nor a Q8_0 GGUF file")


def _fetch(repo: str, patterns: list[str]) -> list[Path]:
    """By branch, since a mirror may not list a commit's files, as `snapshot_download` asks it to.

    The hub's client draws the progress bars, and resumes a broken download.
    """
    from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download

    try:
        names = list_repo_files(repo)
    except Exception:  # with no network, this gives what is cached, or else the cause
        folder = snapshot_download(repo, allow_patterns=patterns, ignore_patterns=_UNWANTED)
        names = [path.name for path in Path(folder).iterdir()]
    wanted = (name for name in names if _matches(name, patterns) and not _matches(name, _UNWANTED))
    return [Path(hf_hub_download(repo, name)) for name in wanted]


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _convert_atomically(folder: Path, stem: str, notify: Callable[[str], None]) -> Path:
    from schemalint.llm.embedded.gguf_conversion import convert, family_of

    family = family_of(folder, stem)
    target = _cache_folder() / f"{stem}.{family.weights.lower()}.gguf"
    notify(f"Converting it to {target}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            draft = Path(scratch) / target.name
            convert(folder, draft, family)
            draft.replace(target)
    except OSError as error:
        raise SchemalintError(f"can't write {target}: {error.strerror or error}") from None
    return target
