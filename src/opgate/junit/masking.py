"""Masks secrets in another tool's report as it is read, so that nothing made from the report holds one."""

from lxml import etree
from lxml.etree import _Element

from opgate.junit.status import is_harmless_status
from opgate.model.secrets import Secrets, own_secrets
from opgate.results.properties import NAMES, PREFIX

_OWN_PROPERTIES = {PREFIX + name for name in NAMES}
# All that libxml2 escapes. `&amp;` comes last, or its `&` could begin another.
_ESCAPES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&#9;": "\t", "&#10;": "\n", "&#13;": "\r", "&amp;": "&"}


def mask_secrets(suite: _Element, holder: _Element) -> None:
    """Mask each attribute and text in `holder`, and the attributes of its suite and of the suites around that."""
    secrets = own_secrets()
    for element in (suite, *suite.iterancestors()):
        _mask_attributes(element, secrets)
    if holder.text:
        holder.text = secrets.redact(holder.text)
    if _may_hold_secret(holder, secrets):
        for child in holder:
            if _may_hold_secret(child, secrets):
                _mask_tree(child, secrets)


def _may_hold_secret(element: _Element, secrets: Secrets) -> bool:
    """Search an element as one text. Visiting each attribute from Python would take ten times as long."""
    xml = etree.tostring(element, encoding="unicode")
    text = "<".join(set(xml.split("<")))  # most tags repeat, and no value holds a bare `<`
    if "&" in text:
        for escape, character in _ESCAPES.items():
            text = text.replace(escape, character)
    return secrets.may_be_in(text)


def _mask_tree(top: _Element, secrets: Secrets) -> None:
    for element in top.iter(etree.Element):
        _mask_attributes(element, secrets)
        if element.text:
            element.text = secrets.redact(element.text)
        if element.tail:
            element.tail = secrets.redact(element.tail)


def _mask_attributes(element: _Element, secrets: Secrets) -> None:
    for name, value in element.items():
        # A password may be a word such as `opgate` or `passed`, and the outcome must survive that.
        if value not in _OWN_PROPERTIES and not is_harmless_status(name, value):
            element.set(name, secrets.redact(value))
