"""Stand-ins for GitHub Actions and GitLab CI that run an exported workflow here.

They follow the services' documentation, as far as opgate's workflows use it. Each job gets a fresh clone.
Caches and artifacts are mappings from paths to contents. Containers, runners and timeouts are not modelled.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from string import Template

import yaml

from harness import COMMAND_SECONDS

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
TOKEN = re.compile(r"""'[^']*'|"[^"]*"|=~ /.*?/|&&|\|\||\$?[A-Za-z_][\w.*-]*""")


def evaluate(expression, look_up):
    """Return the value of an expression of either service. `look_up` gives the value of a name."""

    def translate(match):
        token = match[0]
        if token.startswith("=~"):
            return f"in {re.findall('[a-z_]+', token)}"
        if token[0] in "'\"":
            return token
        return {"&&": "and", "||": "or"}.get(token, f"look_up({token!r})")

    return eval(TOKEN.sub(translate, expression), {"look_up": look_up})


def pack(root, paths, hidden=True):
    found = [file for path in paths for file in (root / path, *(root / path).rglob("*")) if file.is_file()]
    return {str(file.relative_to(root)): file.read_bytes() for file in found if hidden or file.name[0] != "."}


def unpack(contents, root):
    for name, data in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


@dataclass
class Run:
    """What one run of a workflow left. `jobs` has each job's result, under the name that the service shows."""

    jobs: dict = field(default_factory=dict)
    results: dict = field(default_factory=dict)
    log: str = ""

    @property
    def gate(self):
        return json.loads(self.results["gate.json"])

    @property
    def summary(self):
        return self.results["summary.md"].decode()


class Service:
    """Runs the workflow that a project exports. The project's own repository is the remote."""

    name = ""

    def __init__(self, project, *flags):
        self.project = project
        self.workflow = yaml.safe_load(project.opgate("export", self.name, *flags).out)
        self.default_branch = project.git("branch", "--show-current")
        self.workspace = project.path.with_name("workspace")
        self.caches = {}
        self.after_plan = lambda: None
        self.run_id = 0

    def push(self, branch=None):
        return self.start("push", branch or self.default_branch)

    def check_out(self, commit, is_full):
        shutil.rmtree(self.workspace, ignore_errors=True)
        self.project.git("init", "--quiet", self.workspace)
        refs = [commit, "+refs/heads/*:refs/remotes/origin/*"] if is_full else ["--depth=1", commit]
        self.project.git("-C", self.workspace, "fetch", "--quiet", self.project.path, *refs)
        self.project.git("-C", self.workspace, "checkout", "--quiet", "--detach", commit)

    def shell(self, run, script, variables):
        env = self.project.environment({"PATH": PATH, **variables})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        ran = subprocess.run(["sh", "-ec", script], cwd=self.workspace, env=env, timeout=COMMAND_SECONDS, **pipes)
        run.log += ran.stdout
        return ran.returncode == 0


class GitHub(Service):
    """A cache belongs to a ref and never changes. A run reads its own ref's, its target's and the default branch's."""

    name = "github"

    @property
    def shared_caches(self):
        return {key: cache for key, cache in self.caches.items() if key[0].startswith("refs/heads/")}

    def pull_request(self, branch, target=None):
        return self.start("pull_request", branch, target or self.default_branch)

    def start(self, event, branch, target=""):
        run = Run()
        if event not in self.workflow["on"]:
            return run
        self.run_id += 1
        commit = self.project.git("rev-parse", branch)
        ref = f"refs/heads/{branch}"
        if target:  # it runs on a merge with its target
            tree = self.project.git("merge-tree", "--write-tree", target, branch)
            commit = self.project.git("commit-tree", tree, "-p", target, "-p", branch, "-m", "merge")
            ref = "refs/pull/1/merge"
            self.project.git("update-ref", ref, commit)
        context = {
            "github.event_name": event,
            "github.ref": ref,
            "github.sha": commit,
            "github.base_ref": target,
            "github.event.repository.default_branch": self.default_branch,
            "github.event.merge_group.base_sha": "",
            "github.run_id": self.run_id,
            "github.run_attempt": 1,
            "runner.arch": "X64",
            "format": str.format,
            "contains": lambda values, value: value in values,
            "hashFiles": lambda file: hashlib.sha256((self.workspace / file).read_bytes()).hexdigest(),
            "always": lambda: True,
        }
        artifacts = {}
        results = {}
        for name, job in self.workflow["jobs"].items():
            needs = job.get("needs", [])
            context["needs.*.result"] = [results[need] for need in ([needs] if isinstance(needs, str) else needs)]
            results[name] = "skipped"
            if self._holds(job, context, set(context["needs.*.result"]) <= {"success"}):
                shards = job.get("strategy", {"matrix": {"shard": [None]}})["matrix"]["shard"]
                passed = [self._job(run, job, context | {"matrix.shard": shard}, artifacts) for shard in shards]
                results[name] = "success" if all(passed) else "failure"
            run.jobs[self._expand(job.get("name", name), context)] = results[name]
            if name == "plan":
                self.after_plan()
        run.results = artifacts.get("opgate-gate", {})
        return run

    def _holds(self, item, context, is_sound):
        condition = item.get("if", "success()")
        if not is_sound and "always()" not in condition:
            return False
        return evaluate(condition, (context | {"success": lambda: True}).__getitem__)

    def _expand(self, value, context):
        def text(match):
            result = evaluate(match[1], context.__getitem__)
            return str(result).lower() if isinstance(result, bool) else str(result)

        return re.sub(r"\$\{\{ (.*?) \}\}", text, value) if isinstance(value, str) else value

    def _job(self, run, job, context, artifacts):
        env = {name: self._expand(value, context) for name, value in (self.workflow["env"] | job["env"]).items()}
        context |= {f"env.{name}": value for name, value in env.items()}
        env["GITHUB_EVENT_NAME"] = context["github.event_name"]
        is_sound = True
        for step in job["steps"]:
            outcome = "skipped"
            if self._holds(step, context, is_sound):
                if "run" in step:
                    assert "${{" not in step["run"], "an expression would become script text"
                    passed = self.shell(run, step["run"], env)
                else:
                    passed = self._action(step, context, artifacts)
                outcome = "success" if passed else "failure"
                is_sound &= passed
            context[f"steps.{step.get('id')}.outcome"] = outcome
        return is_sound

    def _action(self, step, context, artifacts):
        inputs = {name: self._expand(value, context) for name, value in step["with"].items()}
        match step["uses"].partition("@")[0]:
            case "actions/checkout":
                self.check_out(context["github.sha"], is_full=inputs.get("fetch-depth") == 0)
            case "actions/cache/save":
                if contents := pack(self.workspace, inputs["path"].split("\n")):
                    self.caches.setdefault((context["github.ref"], inputs["key"]), contents)
            case "actions/cache/restore":
                found = self._find_cache(inputs, context)
                context[f"steps.{step.get('id')}.outputs.cache-hit"] = str(found[1] == inputs["key"]).lower()
                unpack(self.caches.get(found, {}), self.workspace)
            case "actions/upload-artifact":
                path = self.workspace / inputs["path"]
                root = path.parent if path.is_file() else path
                if contents := pack(root, [path], inputs.get("include-hidden-files")):
                    artifacts[inputs["name"]] = contents
            case "actions/download-artifact":
                start, _, choices = inputs.get("name", inputs.get("pattern")).rstrip("}").partition("{")
                names = [name for name in artifacts if any(fnmatch(name, start + end) for end in choices.split(","))]
                for name in names:
                    unpack(artifacts[name], self.workspace / inputs["path"])
                return bool(names) or "pattern" in inputs
            case other:
                raise AssertionError(f"{other} is not modelled")
        return True

    def _find_cache(self, inputs, context):
        branches = (context["github.base_ref"], self.default_branch)
        for ref in (context["github.ref"], *(f"refs/heads/{branch}" for branch in branches)):
            for prefix in (inputs["key"], inputs.get("restore-keys", inputs["key"])):
                for owner, key in reversed(self.caches):
                    if owner == ref and key.startswith(prefix):
                        return owner, key
        return "", ""


class GitLab(Service):
    """A cache is replaced when it is pushed. The default branch, and whatever a Maintainer starts, is protected."""

    name = "gitlab"
    is_maintainer = True
    is_child = False

    @property
    def shared_caches(self):
        return {key: cache for key, cache in self.caches.items() if not key[1].endswith("-request1")}

    def pull_request(self, branch, target=None):
        return self.start("merge_request_event", branch, target or self.default_branch)

    def start(self, source, branch, target=""):
        run = Run()
        variables = {"CI_PIPELINE_SOURCE": "parent_pipeline" if self.is_child else source}
        variables["CI_DEFAULT_BRANCH"] = self.default_branch
        variables["CI_COMMIT_SHA"] = self.project.git("rev-parse", branch)
        if target:
            variables["CI_MERGE_REQUEST_IID"] = "1"
            variables["CI_MERGE_REQUEST_DIFF_BASE_SHA"] = self.project.git("merge-base", target, branch)
        else:
            variables["CI_COMMIT_BRANCH"] = branch
        rules = self.workflow["workflow"]["rules"]
        holding = [rule for rule in rules if evaluate(rule["if"], lambda name: variables.get(name[1:]))]
        if not holding:
            return run
        variables |= self.workflow["variables"] | holding[0]["variables"]

        artifacts = {}
        for stage in self.workflow["stages"]:
            is_sound = "failure" not in run.jobs.values()
            for name, job in self.workflow.items():
                if "stage" not in job or job["stage"] != stage:
                    continue
                run.jobs[name] = "skipped"
                if is_sound or job.get("when") == "always":
                    shards = job.get("parallel", {"matrix": [{"SHARD": [""]}]})["matrix"][0]["SHARD"]
                    passed = [self._job(run, name, variables | {"SHARD": shard}, artifacts) for shard in shards]
                    run.jobs[name] = "success" if all(passed) else "failure"
            if stage == "plan":
                self.after_plan()
        run.results = {name.removeprefix("opgate-results/"): data for name, data in artifacts["gate"].items()}
        return run

    def _job(self, run, name, variables, artifacts):
        def expand(text):
            return Template(text).substitute({"CI_MERGE_REQUEST_IID": "", **variables})

        job = self.workflow[name]
        self.check_out(variables["CI_COMMIT_SHA"], is_full=variables.get("GIT_DEPTH") == "0")
        is_protected = self.is_maintainer or variables.get("CI_COMMIT_BRANCH") == self.default_branch
        pushes = []
        for cache in job.get("cache", ()):
            names = [cache["key"], *cache.get("fallback_keys", ())]
            keys = [(is_protected and not cache.get("unprotect"), expand(key)) for key in names]
            unpack(next((self.caches[key] for key in keys if key in self.caches), {}), self.workspace)
            if expand(cache.get("policy", "pull-push")) != "pull":
                pushes.append((keys[0], cache))
        for other in job.get("dependencies", artifacts):
            unpack(artifacts[other], self.workspace)

        passed = self.shell(run, "\n".join(job["script"]), variables)
        for key, cache in pushes:
            if passed or cache.get("when") == "always":
                self.caches[key] = pack(self.workspace, cache["paths"])
        if passed or job["artifacts"].get("when") == "always":
            artifacts.setdefault(name, {}).update(pack(self.workspace, map(expand, job["artifacts"]["paths"])))
        return passed
