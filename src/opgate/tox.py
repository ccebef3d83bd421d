"""A tox plugin with the same matrix as nox. It acts where `opgate_pipeline` is set, or the default pipeline exists."""

import sys
from functools import partial
from pathlib import Path

from tox.config.loader.memory import MemoryLoader
from tox.config.sets import ConfigSet
from tox.config.types import Command, EnvList
from tox.plugin import impl
from tox.report import HandledError
from tox.session.state import State

from opgate.model import UsageError
from opgate.pipeline.load import DEFAULT_PIPELINE, load_pipeline, pipeline_path


@impl
def tox_add_core_config(core_conf: ConfigSet, state: State) -> None:
    """Add an environment for each of the pipeline's sessions, between `plan` and `gate`."""
    core_conf.add_config("opgate_pipeline", of_type=str, default="", desc="its sessions become environments")
    configured = core_conf["opgate_pipeline"]
    named = pipeline_path(configured=configured)
    path = Path(core_conf["tox_root"], named)
    if not configured and named == DEFAULT_PIPELINE and not path.exists():
        return
    # Late, so that other projects' tox stays quick.
    from opgate.cli.refusal import withdraw_steps
    from opgate.cli.task_runner import on_refusal
    from opgate.plugin.loader import installed

    chosen = _chosen_by_user(state)
    flags = state.conf.pos_args(None) or ()
    withdraw = partial(withdraw_steps, flags, Path(core_conf["tox_root"]), with_results=chosen != ["gate"])
    try:
        sessions = load_pipeline(path, installed()).sessions
    except UsageError as error:
        withdraw()
        raise HandledError(f"opgate: {error}") from None
    on_refusal("", "run", withdraw)

    names = ["plan", *sessions, "gate"]
    # As defaults, or bare `tox` would run an empty environment and pass.
    defaults = core_conf["env_list"].envs
    defaults += [name for name in names if name not in defaults]
    queue = ",".join(chosen or names)

    def add(name: str, description: str, after: list[str]) -> None:
        arguments = [str(path), name, queue, "1" if chosen else "0", *flags]
        settings = MemoryLoader(
            description=description,
            depends=EnvList(after),  # this only orders, so the gate runs after failures too
            commands=[Command([sys.executable, "-m", "opgate.cli.tox_step", *arguments])],
            allowlist_externals=[sys.executable],
            package="skip",  # opgate installs the framework itself, once for all
            deps=[],
            pass_env=["*"],  # tox would strip CI and the variables that choose and steer devices
        )
        state.conf.memory_seed_loaders[name].append(settings)

    add("plan", "Write down what a whole run must produce.", [])
    for name, session in sessions.items():
        add(name, session.description, ["plan"])
    add("gate", "Merge the results and give the verdict.", ["plan", *sessions])


def _chosen_by_user(state: State) -> list[str]:
    """Return the environments that `tox -e` names."""
    chosen = getattr(state.conf.options, "env", None)
    if chosen is None or chosen.is_default_list or chosen.is_all:
        return []
    return list(chosen)
