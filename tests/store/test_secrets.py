import pytest

from kmeans_parallel.store.secrets import redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cannot open s3a://key:se/c+ret@bucket/lake now", "cannot open s3a://bucket/lake now"),
        ("ftp://me:p@ss@host/a, ftp://me:pw@host/b", "ftp://host/a, ftp://host/b"),
        ("'https://host/lake?sv=1&sig=abc' failed", "'https://host/lake' failed"),
        ("s3a://KEY:12/abc@bucket/lake", "s3a://bucket/lake"),
        ("https://TOKEN@host/a@b", "https://host/a@b"),
        ("jdbc:sqlserver://host;password=abc", "jdbc:sqlserver://host"),
        ("s3a://one/a,s3a://key:secret@two/b", "s3a://one/a,s3a://two/b"),
    ],
)
def test_credentials_leave_urls(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "abfss://container@account/lake",
        "hdfs://host:8020/users/a@b",
        "s3a://bucket/day=2027-01-0?/hour=1",
        "what? x=1",
    ],
)
def test_other_text_is_kept(text):
    assert redact(text) == text
