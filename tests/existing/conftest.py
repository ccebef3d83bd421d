import pytest


@pytest.fixture
def suite(project, paddle_with_pytest):
    """Write a pipeline whose suite `unit` holds the files in pipelines/tests."""

    def write(backends=None, gate=None, waivers=None, **settings):
        backends = backends or {"cpu": {"dtypes": ["fp32"]}}
        project.pipeline(
            {name: {"python": paddle_with_pytest, **config} for name, config in backends.items()},
            waivers,
            suites={"unit": {"kind": "pytest", "paths": ["tests"], **settings}},
            gate=gate or {},
        )
        return project

    return write
