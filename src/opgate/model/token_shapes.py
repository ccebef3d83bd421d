"""Credentials that are known by their shape, whichever variable or file they came from.

Test ids are masked too, so each shape is one that no ordinary name has. A pattern begins with plain text, which
Python finds quickly, and its only group is the part to mask.
"""

import re

_LOGIN = r"""["']?[:=] ?b?["']?"""
_HAS_DIGIT = r"(?=[^\s\"'&]{0,64}\d)"
_SHAPES = (
    r"://([^/\s@\"]{1,512})@",
    # A signed link, or an index that takes its token in the query.
    rf"\?(?:[^\s\"?]{{0,512}}?[&;_-])??(?i:token|signature|sig|key|secret|password)={_HAS_DIGIT}([\w%.~+/=-]{{16,}})",
    rf"uthorization{_LOGIN}(?i:basic|bearer|token) ([\w.~+/=-]{{12,}})",
    rf"Bearer {_HAS_DIGIT}([\w.~+/=-]{{20,}})",
    rf"-(?i:token|key)(?i:(?<=private-token)|(?<=job-token)|(?<=auth-token)|(?<=api-key)){_LOGIN}([\w.~+/=-]{{16,}})",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----((?:\s|\\n)*[A-Za-z0-9+/=]{16}(?:[A-Za-z0-9+/=\r\n]|\\n)*)",
    r";(?:AccountKey|SharedAccessKey|Password|Pwd)=([^\s;,\"'<]{6,})",  # a connection string
    r"eyJ[\w-]{8,2000}\.(eyJ[\w-]{8,}\.[\w-]{16,})",  # JSON Web Tokens
    r"gh[pousr]_([A-Za-z0-9]{36,})",
    r"github_pat_([A-Za-z0-9]{22}_[A-Za-z0-9]{40,})",
    r"gl(?:pat|cbt|ptt|dt|rt)-(?=[\w-]{0,64}[A-Z])([\w.-]{20,})",
    r"hf_(?=(?:[a-z]*[A-Z]){9})([A-Za-z]{34})\b",  # a model's name has fewer capitals
    r"A[KS]IA([A-Z2-7]{16})\b",
    r"AIza([\w-]{35})",
    r"xox[abeprs]-(\d[A-Za-z0-9-]{20,})",
    r"sk-(?<!\wsk-)((?:proj|ant)-[\w-]{40,}|[A-Za-z0-9]{32,})",
    r"pypi-(AgE[\w-]{50,})",
)
TOKEN_SHAPES = tuple(re.compile(shape) for shape in _SHAPES)
