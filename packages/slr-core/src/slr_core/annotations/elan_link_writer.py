"""Write the media links of an ELAN file without disclosing absolute paths."""

import os
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, SubElement

from slr_core.annotations.elan_media import REMOTE_PREFIX, strip_relative_url_prefix

# Each relative URL attribute of a header element, and its absolute counterpart.
URL_ATTRIBUTES = {"RELATIVE_MEDIA_URL": "MEDIA_URL", "RELATIVE_LINK_URL": "LINK_URL"}
# `mimetypes` depends on the system, and labels .3gp as audio and .mts as a 3D model.
MIME_TYPES = {
    suffix: mime_type
    for mime_type, suffixes in {
        "video/mp4": ".mp4 .m4v",
        "video/quicktime": ".mov",
        "video/webm": ".webm",
        "video/matroska": ".mkv",
        "video/x-msvideo": ".avi",
        "video/mpeg": ".mpg .mpeg .vob",
        "video/mp2t": ".mts .m2ts .m2t .ts",
        "video/x-ms-wmv": ".wmv",
        "video/x-ms-asf": ".asf",
        "video/x-flv": ".flv",
        "video/3gpp": ".3gp",
        "video/3gpp2": ".3g2",
        "video/ogg": ".ogv",
        "video/dv": ".dv",
        "application/mxf": ".mxf",
        "image/gif": ".gif",
        "image/webp": ".webp",
        "image/apng": ".png .apng",
    }.items()
    for suffix in suffixes.split()
}


def add_media_link(header: Element, video: Path, directory: Path) -> None:
    """Append to `header` a link to `video` that is relative to `directory`."""
    # The schema requires MEDIA_URL. If that file does not exist, ELAN searches the ELAN file's
    # directory and then resolves RELATIVE_MEDIA_URL, so it need not be absolute.
    url = _make_relative_url(video, directory)
    mime_type = MIME_TYPES.get(video.suffix.lower(), "video/*")
    SubElement(
        header, "MEDIA_DESCRIPTOR", MEDIA_URL=url, MIME_TYPE=mime_type, RELATIVE_MEDIA_URL=url
    )


def rebase_links(document: Element, source_directory: Path, output_directory: Path) -> None:
    """Rebase the relative URLs of `document` from `source_directory` to `output_directory`."""
    for relative_key, absolute_key in URL_ATTRIBUTES.items():
        for element in document.iterfind(f"HEADER/*[@{relative_key}]"):
            old_url = element.attrib[relative_key]
            path = strip_relative_url_prefix(old_url)
            if not path or PureWindowsPath(path).anchor or REMOTE_PREFIX.match(path):
                continue  # an absolute path or URL in a relative attribute
            new_url = _make_relative_url(source_directory / path, output_directory)
            element.set(relative_key, new_url)
            if element.get(absolute_key) == old_url:
                element.set(absolute_key, new_url)


def _make_relative_url(target: Path, directory: Path) -> str:
    """Return the URL of `target` relative to `directory`.

    A path through the root or the home directory's name would disclose the absolute path or the
    user's name. The URL is then the file name alone, and ELAN asks for the file's location.
    """
    target, directory = Path(os.path.abspath(target)), Path(os.path.abspath(directory))
    common_ancestor = next(
        (parent for parent in target.parents if directory.is_relative_to(parent)), None
    )
    home = Path(os.path.expanduser("~"))
    if (
        common_ancestor is None
        or common_ancestor == common_ancestor.parent
        or (target.is_relative_to(home) and not common_ancestor.is_relative_to(home))
    ):
        return f"./{target.name}"
    relative_path = target.relative_to(directory, walk_up=True).as_posix()
    return relative_path if relative_path.startswith("../") else f"./{relative_path}"
