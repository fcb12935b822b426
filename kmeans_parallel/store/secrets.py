"""Keeps credentials out of messages, logs and records."""

import re

_URL = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]*)://(?P<rest>[^\s'\"]*)")
# A password may hold slashes and at signs. A token stands alone before its at sign.
_PASSWORD, _TOKEN = re.compile(r"^[^/:@]*:[^@]*(?:@[^/@]*)*@"), re.compile(r"^[^/?]*@")
_PARAMETERS = re.compile(r"[?;][\w.%-]+=.*")  # a question mark that none follows is a glob's

_CONTAINER_AT_ACCOUNT = {"abfs", "abfss", "wasb", "wasbs", "oci"}
_HOST_AND_PORT = {"hdfs", "webhdfs", "swebhdfs", "ofs", "o3fs", "alluxio"}


def redact(text: str) -> str:
    """Removes the user, the password and the parameters of every URL in a text."""
    return _URL.sub(_redact_url, text)


def _redact_url(url: re.Match[str]) -> str:
    scheme, rest = url["scheme"].lower(), url["rest"]
    # Elsewhere host:8020/a@b cannot be told from user:8020/a@host, so it is taken for a secret.
    if not (scheme in _HOST_AND_PORT and re.match(r"[^/:@]*:\d+/", rest)):
        rest = _PASSWORD.sub("", rest)
    if scheme not in _CONTAINER_AT_ACCOUNT:
        rest = _TOKEN.sub("", rest)
    return f"{url['scheme']}://{redact(_PARAMETERS.sub('', rest))}"
