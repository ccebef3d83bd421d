"""The kinds of suite. Each is one module with a subclass of `opgate.suites.base.Suite`, and one line here."""

KINDS = {
    "catalog": "opgate.suites.catalog:CatalogSuite",
    "replay": "opgate.suites.replay:ReplaySuite",
    "speed": "opgate.suites.speed:SpeedSuite",
    "pytest": "opgate.suites.pytest:PytestSuite",
    "command": "opgate.suites.command:CommandSuite",
}
