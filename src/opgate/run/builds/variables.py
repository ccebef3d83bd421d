"""The environment variables that may change what a framework or a test does."""

import os
import re

VARIABLE_PREFIXES = (
    "PYTHON",
    "PYTEST_PLUGINS",
    "LD_",
    "OMP_",
    "MKL_",
    "FLAGS_",
    "PADDLE_",
    "TORCH",
    "PYTORCH_",
    "ATEN_",
)
"""With the backend's own name, how the variables begin that steer an interpreter or a framework."""

_HARMLESS = re.compile(
    # A shell, a terminal or a login.
    r"_|PWD|OLDPWD|SHLVL|PS[0-4]|PROMPT_COMMAND|HIST(FILE|SIZE|FILESIZE|CONTROL)|LS_COLORS|LINES|COLUMNS|COLORTERM|"
    r"TERM|TERMCAP|TERM_(PROGRAM\w*|SESSION_ID)|TMUX(_PANE)?|STY|WINDOW(ID)?|DISPLAY|XAUTHORITY|GPG_TTY|MOTD_SHOWN|"
    r"(SSH|XDG_SESSION|DBUS|VSCODE|ITERM|KITTY|GNOME_TERMINAL|WT)_\w+|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|"
    # What a CI service or Slurm gives each attempt.
    r"HOSTNAME|ACTIONS_\w+|RUNNER_(NAME|TRACKING_ID|PERFLOG)|CI_(RUNNER|CONCURRENT|DEPENDENCY_PROXY)_\w+|"
    r"CI_(JOB|PIPELINE)_(I?ID|URL|TOKEN|JWT\w*|STARTED_AT|CREATED_AT)|"
    r"GITHUB_(RUN_\w+|ACTION\w*|ENV|PATH|OUTPUT|STATE|STEP_SUMMARY|TOKEN|TRIGGERING_ACTOR)|"
    r"CI_(BUILD_(ID|TOKEN)|REGISTRY_PASSWORD|REPOSITORY_URL)|GITLAB_USER_\w+|"
    r"BUILD_(ID|NUMBER|TAG|URL|DISPLAY_NAME)|RUN_\w*DISPLAY_URL|EXECUTOR_NUMBER|(JENKINS|HUDSON)_\w*COOKIE|"
    r"SLURM_(JOB_?ID|JOB_(START|END)_TIME|RESTART_COUNT|TASK_PID|STEP_?ID|(JOB_)?NODELIST)|SLURMD_NODENAME|"
    # The task runner's own, and another card of the same kind.
    r"TOX_(ENV_\w+|PARALLEL_ENV)|NOX_CURRENT_SESSION|\w+_VISIBLE_\w+"
)


def steering_variables(backend: str) -> list[tuple[str, str]]:
    """Return those of this process's variables that steer the interpreter, the framework or a backend."""
    prefixes = (*VARIABLE_PREFIXES, f"{backend.upper()}_")
    variables = []
    for name, value in sorted(os.environ.items()):
        if name.startswith(prefixes) and "VISIBLE" not in name:  # another card of the same kind will do
            variables.append((name, value))
    return variables


def all_variables() -> dict[str, str]:
    """Return this process's variables, but for those that differ harmlessly between two shells or two CI attempts."""
    variables = {name: value for name, value in sorted(os.environ.items()) if not _HARMLESS.fullmatch(name)}
    tox_folder = os.environ.get("TOX_ENV_DIR")
    if tox_folder:  # each step has a folder and a seed of its own
        variables = {name: value.replace(tox_folder, "") for name, value in variables.items()}
        variables.pop("PYTHONHASHSEED", None)
    return variables
