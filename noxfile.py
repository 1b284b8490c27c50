"""`nox` runs every check. `nox -s tests -- -m "not slow"` runs only the quick tests.

The sessions that need torch share one environment, `.nox/dev`, because torch takes gigabytes.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "none"
nox.options.sessions = ["check"]
# Packages are installed without bytecode. If it is not cached, every process recompiles torch.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

PYTHON_VERSION = Path(".python-version").read_text().strip()
PACKAGES = sorted(Path("packages").absolute().glob("slr-*"))
ALL_REQUIREMENTS = [
    package.name
    + {
        "slr-core": "[export,hub,tensorboard]",
        "slr-keypoints": "[extract,formats]",
        "slr-cli": "[serve]",
    }.get(package.name, "")
    for package in PACKAGES
]
DEV_ENVIRONMENT = Path(".nox/dev").absolute()
SCRIPTS_DIRECTORY = "Scripts" if sys.platform == "win32" else "bin"
DIST_DIRECTORY = Path("dist").absolute()
PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--no-compile")
PARALLEL_ARGUMENTS = ["--numprocesses=auto", "--dist=loadfile", "--max-worker-restart=0"]

# Each script in tests/installs, with the packages that are installed for it.
INSTALL_TESTS = {
    "everything": ALL_REQUIREMENTS,
    "core_only": ["slr-core"],
    "small": ["slr-core", "slr-keypoints", "slr-tracker", "slr-cli", "slr-asl100"],
    "pose_only": ["slr-core", "slr-keypoints", "slr-pose", "slr-asl100", "slr-asl2000"],
    "video_only": ["slr-core", "slr-video", "slr-cli"],
}
TORCH_PACKAGES = {"slr-pose", "slr-video"}
TORCH_GLOBS = (
    "torch",
    "torch-*",
    "torchgen",
    "torchvision*",
    "functorch",
    "triton*",
    "nvidia*",
    "cuda*",
)

PAGE_GLOBS = ("*.md", "docs/*.md", "packages/*/README.md", "examples/*/README.md")
LOCAL_LINK = re.compile(r'(?:\]\(|src=")(?!http)([^)#"]+)')


@nox.session
def check(session: nox.Session) -> None:
    """Run the tests and, at the same time, the sessions that each use only one core."""
    install_dev_environment(session)
    command = [sys.executable, "-m", "nox", "--sessions", "lint", "types", "manual", "wheels"]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        try:
            tests(session)
        finally:
            process.wait()
            log.seek(0)
            shutil.copyfileobj(log, sys.stdout.buffer)
    if process.returncode:
        session.error("One of the sessions lint, types, manual and wheels failed.")


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting and the import contracts."""
    run_tool(session, "ruff", "check")
    run_tool(session, "ruff", "format", "--check")
    run_tool(session, "lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    """Run strict mypy."""
    run_tool(session, "mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """Run pytest. Tests on real data need SLR_TEST_DATA to name its directory."""
    run_tool(session, "pytest", *PARALLEL_ARGUMENTS, *session.posargs)


@nox.session
def manual(session: nox.Session) -> None:
    """Build the manual as a site, in build/site. A broken link or anchor fails."""
    # The pages keep their relative paths, so that one link works in the repository and the site.
    shutil.rmtree(staging_directory := Path("build/manual"), ignore_errors=True)
    for page in (page for pattern in PAGE_GLOBS for page in Path().glob(pattern)):
        for link in (page.name, *LOCAL_LINK.findall(page.read_text("utf-8"))):
            if not (path := Path(os.path.normpath(page.parent / link))).is_file():
                session.error(f"{page} links to {link}, which is not a file.")
            (staging_directory / path).parent.mkdir(parents=True, exist_ok=True)
            path.copy(staging_directory / path)
    run_tool(session, "zensical", "build", "--clean", "--strict")


@nox.session
def wheels(session: nox.Session) -> None:
    """Build each package's sdist and wheel into dist/, and test them in new environments."""
    shutil.rmtree(DIST_DIRECTORY, ignore_errors=True)
    for package in PACKAGES:
        output_option = f"--outdir={DIST_DIRECTORY}"
        run_tool(session, "pyproject-build", "--no-isolation", output_option, str(package))
    for name, requirements in INSTALL_TESTS.items():
        script = Path("tests/installs", f"{name}.py").absolute()
        with tempfile.TemporaryDirectory() as directory:
            python = create_environment(session, environment := Path(directory, "env"))
            if needs_torch := not TORCH_PACKAGES.isdisjoint(requirements):
                link_torch(environment)
            # The size of an install without torch is measured, so it includes compiled bytecode.
            pip_install = PIP_INSTALL if needs_torch else (*PIP_INSTALL, "--compile")
            with session.chdir(directory):
                session.run(python, *pip_install, *map(find_wheel, requirements))
                session.run(python, str(script), env={"SLR_CACHE": str(Path(directory, "cache"))})


def run_tool(session: nox.Session, tool: str, *arguments: str) -> None:
    """Run `tool` from the shared environment."""
    install_dev_environment(session)
    scripts = DEV_ENVIRONMENT / SCRIPTS_DIRECTORY
    environment = {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"}
    session.run(str(scripts / tool), *arguments, env=environment, external=True)


def install_dev_environment(session: nox.Session) -> None:
    """Create the shared environment, or update it if a pyproject.toml has changed."""
    projects = [Path("pyproject.toml"), *(package / "pyproject.toml" for package in PACKAGES)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in projects)).hexdigest()
    digest_file = DEV_ENVIRONMENT / "installed"
    if not digest_file.exists() or digest_file.read_text() != digest:
        python = create_environment(session, DEV_ENVIRONMENT)
        editables = (f"--editable=packages/{requirement}" for requirement in ALL_REQUIREMENTS)
        session.run(python, *PIP_INSTALL, "--group=dev", *editables, external=True)
        digest_file.write_text(digest)


def create_environment(session: nox.Session, directory: Path) -> str:
    """Create a virtual environment in `directory`, and return the path of its interpreter."""
    if sys.version_info[:2] != tuple(map(int, PYTHON_VERSION.split("."))):
        session.error(f"slr needs Python {PYTHON_VERSION}. Run nox with that version.")
    session.run(sys.executable, "-m", "venv", str(directory), external=True)
    return str(directory / SCRIPTS_DIRECTORY / "python")


def link_torch(environment: Path) -> None:
    """Link the shared environment's torch into `environment`, so that pip need not copy it."""
    source, target = (
        next(root.glob("[Ll]ib/**/site-packages")) for root in (DEV_ENVIRONMENT, environment)
    )
    for path in (path for pattern in TORCH_GLOBS for path in source.glob(pattern)):
        (target / path.name).symlink_to(path, target_is_directory=path.is_dir())


def find_wheel(requirement: str) -> str:
    """Return the path of the built wheel for `requirement`, followed by its extras."""
    name, bracket, extras = requirement.partition("[")
    return f"{next(DIST_DIRECTORY.glob(name.replace('-', '_') + '-*.whl'))}{bracket}{extras}"
