"""A tox plugin with the same matrix as nox. It acts where `opgate_pipeline` is set, or the default pipeline exists."""

import os
import sys
from pathlib import Path

from tox.config.loader.memory import MemoryLoader
from tox.config.sets import ConfigSet
from tox.config.types import Command, EnvList
from tox.plugin import impl
from tox.report import HandledError
from tox.session.state import State

from opgate.model import UsageError
from opgate.pipeline.load import load_pipeline
from opgate.pipeline.pipeline import DEFAULT_PIPELINE
from opgate.plugin.loader import installed


@impl
def tox_add_core_config(core_conf: ConfigSet, state: State) -> None:
    core_conf.add_config("opgate_pipeline", of_type=str, default="", desc="its sessions become environments")
    named = os.environ.get("OPGATE_PIPELINE") or core_conf["opgate_pipeline"]
    path = Path(core_conf["tox_root"], named or DEFAULT_PIPELINE)
    if not named and not path.exists():
        return
    try:
        sessions = load_pipeline(path, installed()).sessions
    except UsageError as error:
        raise HandledError(f"opgate: {error}") from None
    # `depends` only orders, so the gate runs after failures too.
    steps = {
        "plan": ("Write down what a whole run must produce.", []),
        **{name: (session.description, ["plan"]) for name, session in sessions.items()},
        "gate": ("Merge the results and give the verdict.", ["plan", *sessions]),
    }
    # As defaults, or bare `tox` would run an empty environment and pass.
    defaults = core_conf["env_list"].envs
    defaults += [name for name in steps if name not in defaults]
    chosen = getattr(state.conf.options, "env", None)
    by_hand = chosen is not None and not chosen.is_default_list and not chosen.is_all
    queue = ",".join(chosen if by_hand and chosen else steps)
    for name, (description, before) in steps.items():
        step = [str(path), name, queue, str(int(by_hand)), *(state.conf.pos_args(None) or ())]
        settings = MemoryLoader(
            description=description,
            depends=EnvList(before),
            commands=[Command([sys.executable, "-m", "opgate.cli.tox_step", *step])],
            allowlist_externals=[sys.executable],
            package="skip",  # opgate installs the framework itself, once for all
            deps=[],
            pass_env=["*"],  # tox would strip CI and the variables that choose and steer devices
        )
        state.conf.memory_seed_loaders[name].append(settings)
