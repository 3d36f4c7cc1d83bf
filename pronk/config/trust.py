"""Decides whether a config may import a module, or call what it names there.

A config can come from someone else's run, and it chooses a callable's arguments as well. It may
name users' own code and packages of environments, but no general-purpose function.
"""

import functools
import glob
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from pronk.errors import InputError

PATH_VARIABLE = "PRONK_IMPORT_PATH"
"""Names extra import folders. They are searched last, so that they can't shadow a library."""
TRUST_VARIABLE = "PRONK_TRUSTED_RUN"
"""Names a run directory whose own files may be imported."""

_MANIFESTS = "checkpoints/[0-9]*-[0-9]*/manifest.json"
_PRONK = frozenset(["pronk", "pronk_actor", "pronk_learner", "pronk_weights"])
_FRAMEWORKS = _PRONK | frozenset(
    """
    gym gymnasium ray sb3_contrib stable_baselines3 timm torch torchrl torchvision transformers
    """.split()  # noqa: SIM905
)
"""General-purpose packages that also have environments, wrappers or networks."""
_TOOLS = frozenset(
    """
    IPython OpenGL PIL _cffi_backend _distutils_hack _pytest absl adlfs aiobotocore aiofiles aiohttp
    anyio attr attrs av azure boto3 botocore buf_bin cffi click cloudpickle coverage cryptography
    cv2 dask datasets dateutil debugpy dill distutils docker dotenv execnet fabric filelock flask
    fontTools fsspec functorch gcsfs git glfw google grimp grpc grpc_health grpc_reflection
    grpc_tools h5py hatchling httpx huggingface_hub hydra hypothesis imageio imageio_ffmpeg
    importlinter invoke ipykernel isympy jax jinja2 joblib jsonpickle jupyter_client jupyter_core
    keras kubernetes lxml markdown markdown_it matplotlib mlflow moviepy mpl_toolkits mpmath mujoco
    multiprocess mypy mypy_protobuf mypyc networkx numba numexpr numpy omegaconf onnx onnx_ir
    onnxruntime onnxscript optuna packaging pandas paramiko pexpect pip pkg_resources pluggy plumbum
    polars prometheus_client psutil ptyprocess py pyarrow pycparser pydantic pydantic_core pygame
    pygments pylab pyparsing pytest requests rich ruamel ruff s3fs safetensors scipy setuptools sh
    shellingham six skimage sklearn sqlalchemy sympy tensorboard tensorboard_data_server tensorflow
    tomlkit torchgen tornado tqdm triton trustme typer typing_extensions urllib3 uv virtualenv wandb
    websockets werkzeug wheel wrapt xdist yaml zmq zstandard
    """.split()  # noqa: SIM905
)
"""General-purpose packages that no config needs. A config may not even import them."""


class _Kind(NamedTuple):
    """The kind of object that a config key must name."""

    expected: str
    bases: tuple[str, ...]
    """The classes, as `module:name`, that one of this kind may derive from."""
    methods: tuple[str, ...] = ()
    """A user's class needs no base if it has one of these."""


_MODULE = ("torch.nn:Module",)
_ENVS = "gymnasium:Env", "gymnasium.vector:VectorEnv", "pettingzoo:AECEnv", "pettingzoo:ParallelEnv"
_CONNECTOR = _Kind("a connector should be callable", _MODULE, ("__call__",))
_KINDS = {
    "env.id": _Kind("it should give a gymnasium.Env", (*_ENVS, "gym:Env")),
    "env.wrappers": _Kind("it should give a gymnasium.Wrapper", _ENVS, ("step", "__getattr__")),
    "self_play.opponents": _Kind("it should be a function of (observation, info)", ()),
    "--policy": _Kind("it should be a function of (observation, info)", ()),
    "model.encoder": _Kind("it should give a torch.nn.Module", _MODULE),
    "model.core": _Kind("it should be a torch.nn.Module with `width` and `state_shapes`", _MODULE),
    "algo.name": _Kind(
        "it should derive from Algorithm, and should have a `Config`",
        ("pronk.algorithms.interface:Algorithm",),
    ),
    "connectors.observations": _CONNECTOR._replace(
        expected="a connector should have `outputs`, and be callable"
    ),
    "connectors.actions": _CONNECTOR,
    "connectors.batch": _CONNECTOR,
}


def extend_import_path() -> None:
    """Makes the caller's folders and the working directory importable."""
    for folder in (*os.environ.get(PATH_VARIABLE, "").split(os.pathsep), str(Path.cwd())):
        if folder and folder not in sys.path and not untrusted_run(Path(folder)):
            sys.path.append(folder)


def untrusted_run(path: Path) -> Path | None:
    """Returns the run directory that `path` is in, unless the user has said to trust it.

    Its files may be a stranger's, and opening a run must not run them.
    """
    trusted = os.environ.get(TRUST_VARIABLE)
    path = Path(os.path.abspath(path))  # noqa: PTH100 - A link must not lead out of the run.
    for folder in path, *path.parents:
        is_run = os.path.isdir(folder / "incarnations") or any(folder.glob(_MANIFESTS))  # noqa: PTH112
        if is_run and not (trusted and folder.resolve() == Path(trusted).resolve()):
            return folder
    return None


def _check_not_in_a_run(key: str, module: str) -> None:
    """Looks wherever the module could come from, since even finding it imports its packages."""
    if module in sys.modules:
        return
    relative = Path(*module.split("."))
    for folder in [*map(Path, sys.path), Path.cwd()]:
        first = folder / relative.parts[0]
        if not (os.path.isdir(first) or any(folder.glob(f"{glob.escape(first.name)}.*"))):  # noqa: PTH112
            continue
        if run := untrusted_run(folder / relative):
            raise InputError(
                f"{key}: {module} is in the run directory {run}, whose files are not imported; "
                f"if you trust them, set {TRUST_VARIABLE}={run}"
            )


def check_import(key: str, module: str) -> None:
    """Refuses a disallowed module before it is imported, since importing runs its code."""
    package = module.partition(".")[0]
    if module.endswith(".__main__") or ".__main__." in module:
        raise InputError(f"{key}: {module} is a program, which a config may not import")
    if package:
        _check_not_in_a_run(key, module)
    if package not in _FRAMEWORKS and (library := _library(package)):
        hidden = Path(f"{package}.py").is_file()
        advice = f"it hides your {package}.py, so rename that" if hidden else _KINDS[key].expected
        raise InputError(f"{key}: {module} is in {library}, which a config may not use; {advice}")


def check_callable(key: str, name: str, found: Callable[..., Any]) -> None:
    """Refuses a callable of the wrong kind, or one that a general-purpose library defines."""
    kind, target = _KINDS[key], unwrapped(found)
    is_class = isinstance(target, type)
    # A class can't derive from a base whose module has not been imported.
    bases = (getattr(sys.modules.get(m), n, ()) for m, n in (x.split(":") for x in kind.bases))
    if is_class and issubclass(target, tuple(bases)):
        return
    is_built_in_connector = is_class and _defining_module(target).startswith("pronk.connectors.")
    if is_built_in_connector and key.startswith("connectors."):
        return
    if library := _library_of(target):
        raise InputError(
            f"{key}: {name} is from {library}, which a config may not call; {kind.expected}, so "
            "name a class of that kind, or a function in a module of your own"
        )
    if key == "algo.name" or (is_class and not _may_produce(target, kind)):
        raise InputError(f"{key}: {name} is {_description(key, target)}; {kind.expected}")


def unwrapped(found: Callable[..., Any]) -> Any:
    """The function or class that a partial or a bound method calls."""
    while isinstance(found, functools.partial):
        found = found.func
    return getattr(found, "__func__", found)


def _may_produce(cls: type, kind: _Kind) -> bool:
    """Whether `cls` has the kind's methods, or is a factory that returns another class."""
    if any(method in vars(parent) for parent in cls.__mro__ for method in kind.methods):
        return True
    return not (_library_of(cls.__new__) and _library_of(type(cls).__call__))


def _description(key: str, target: Any) -> str:
    if not isinstance(target, type):
        return "not a class"
    if key == "env.id":
        if any(parent.__name__ == "VecEnv" for parent in target.__mro__):
            return "a Stable-Baselines3 VecEnv, and Pronk makes the copies itself"
        if hasattr(target, "step"):
            return (
                "a class that does not derive from gymnasium.Env; if it was written for gym 0.21, "
                "derive it from gym.Env, which Pronk converts with Shimmy"
            )
    return "a class of another kind"


def _defining_module(target: Any) -> str:
    """Returns the name of the module that defines `target`, or else its type."""
    module = getattr(target, "__module__", None)
    return module if isinstance(module, str) else type(target).__module__


def _library_of(target: Any) -> str | None:
    return _library(_defining_module(target).partition(".")[0])


def _library(package: str) -> str | None:
    """Describes the general-purpose library that this top-level name would import, if it is one."""
    if package in _PRONK:
        return "Pronk itself"
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # It has no name, or was made in memory.
        return None
    if spec is None:
        return None
    if spec.origin in ("built-in", "frozen"):
        return "Python's standard library"
    paths = spec.submodule_search_locations or [spec.origin or ""]
    folders = {Path(path).parent.resolve() for path in paths}
    if folders & _standard_folders():
        return "Python's standard library"
    # A module of such a name that is not among installed packages is the user's own.
    if package in _FRAMEWORKS | _TOOLS and any(any(x.glob("*.dist-info")) for x in folders):
        return f"the general-purpose package {package}"
    return None


@functools.cache
def _standard_folders() -> set[Path]:
    folder = Path(sysconfig.get_path("stdlib")).resolve()
    return {folder, folder / "lib-dynload", Path(sysconfig.get_config_var("DESTSHARED") or folder)}
