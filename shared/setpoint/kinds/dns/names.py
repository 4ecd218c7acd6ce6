"""Domain names, in the one spelling that Cloud DNS stores."""

import re
from typing import Annotated

import dns.exception
import dns.name
from pydantic import AfterValidator

IDNA = dns.name.IDNA_2008_Practical

# The slash is for classless reverse delegation (RFC 2317), as in `0/25`. Any other is from a pasted URL.
LABEL = r"(?:[A-Za-z0-9_-]+|[0-9-]+/[0-9]+)"
_NAME = re.compile(rf"\.|(\*\.)?({LABEL}\.)+")


def absolute(text: str) -> str:
    """Lower case, IDNA-encoded and with the final dot."""
    try:
        name = dns.name.from_unicode(text, idna_codec=IDNA).to_text().lower()
    except (dns.exception.DNSException, ValueError):
        name = ""
    if text in ("", "@") or not _NAME.fullmatch(name):
        raise ValueError(
            f"{text[:80]!r} is not a domain name: write it in full, as parts of 1 to 63 letters, digits, "
            "`-` and `_` with dots between them. Only the first part may be `*`"
        )
    return name


def _in_full(text: str) -> str:
    if text == "@":
        raise ValueError("write the zone's own name in full instead of `@`, such as `example.com.`")
    if re.fullmatch(r"[\w*-]+", text):
        raise ValueError(f"names are not relative to the zone: write it in full, as in `{text}.example.com.`")
    return absolute(text)


def within(name: str, dns_name: str) -> bool:
    return dns_name in (name, ".") or name.endswith(f".{dns_name}")


DomainName = Annotated[str, AfterValidator(absolute)]
RecordName = Annotated[str, AfterValidator(_in_full)]
