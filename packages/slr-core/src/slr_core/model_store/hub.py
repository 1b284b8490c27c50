"""Files of models on the Hugging Face Hub. This is the only code in core that uses the network."""

import re
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from slr_core.errors import ModelError, missing_extra

SCHEME = "hf://"
MODEL_URI_PATTERN = re.compile(
    r"hf://(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>\S+)|/)?", re.ASCII
)
HTTP_STATUS_REMEDIES = {
    401: "The access token is invalid or has expired. Run `hf auth login`, or correct HF_TOKEN.",
    403: "Access is forbidden. Check that your token may read this repository, and that no proxy "
    "blocks the Hub.",
    429: "Its rate limit was reached. Wait a few minutes, or run `hf auth login` for a higher one.",
}


def download_file(uri: str, file_name: str, sibling_path: Path | None = None) -> Path:
    """Download `file_name` from the repository `uri`, and return its path in the Hub cache.

    When offline, the cached copy is returned.

    Args:
        uri: `hf://owner/name`, optionally followed by `@` and a branch, a tag or a commit.
        file_name: The file's name in the repository.
        sibling_path: A previously downloaded file, whose commit is used as the revision.

    Raises:
        ModelError: `uri` is malformed, or the download fails.
        PluginError: The `hub` extra is not installed.
    """
    if not (uri_match := MODEL_URI_PATTERN.fullmatch(uri)):
        raise ModelError(
            f"{uri} is not a valid model URI. Write hf://owner/name, or hf://owner/name@tag."
        )
    if not find_spec("huggingface_hub"):
        raise missing_extra(f"Opening {uri}", "slr-core", "hub")
    from huggingface_hub import constants, errors, hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    # The environment variable is read only on the first import, which timm may already have made.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # The cache names each snapshot directory after its commit.
    revision = sibling_path.parent.name if sibling_path else uri_match["revision"]
    disabled_progress_bar = partial(tqdm, disable=True)
    try:
        path = hf_hub_download(  # type: ignore[call-overload]
            uri_match["repository"], file_name, revision=revision, tqdm_class=disabled_progress_bar
        )
        return Path(path)
    except errors.GatedRepoError:
        reason = "It is gated. Request access on its page, and run `hf auth login`."
    except errors.RepositoryNotFoundError:
        reason = "Check its name. If it is private or gated, get access and run `hf auth login`."
    except errors.RevisionNotFoundError:
        reason = "It has no such branch, tag or commit."
    except errors.RemoteEntryNotFoundError:
        reason = f"It has no {file_name}. Upload the model's files to the repository's root."
    except errors.HfHubHTTPError as error:
        reason = _describe_http_status(error.response.status_code)
    except errors.LocalEntryNotFoundError as error:  # the client raises this for most failures
        if isinstance(cause := error.__cause__, errors.HfHubHTTPError):
            reason = _describe_http_status(cause.response.status_code)
        elif constants.HF_HUB_OFFLINE:
            reason = f"HF_HUB_OFFLINE is set, and {file_name} is not cached. Connect and unset it."
        elif isinstance(cause, errors.FileMetadataError):
            reason = "The response did not come from the Hub. Check HF_ENDPOINT and any proxy."
        else:
            reason = f"The Hub cannot be reached, and {file_name} is not cached. Connect and retry."
    except Exception as error:  # the client's HTTP library differs between its releases
        reason = f"{type(error).__name__}: {' '.join(str(error).split())}"
    raise ModelError(f"Cannot download {uri}. {reason}")


def _describe_http_status(status_code: int) -> str:
    remedy = HTTP_STATUS_REMEDIES.get(status_code, "Try again later.")
    return f"The Hub replied with HTTP status {status_code}. {remedy}"
