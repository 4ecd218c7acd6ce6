"""JSON as a stream of YAML events, with lines.

YAML is not quite a superset: libyaml refuses the escapes that JSON has for emoji, and folds some characters.
"""

import json
import re
from collections.abc import Iterator

import yaml

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s,:"{}\[\]]+|[{}\[\]\n]')


def json_events(data: bytes) -> Iterator[yaml.Event]:
    """Raises `ValueError` or `RecursionError` at once if it is not JSON."""
    text = data.decode(json.detect_encoding(data))
    json.loads(text, parse_int=str, parse_float=str)
    return _events(text)


def _events(text: str) -> Iterator[yaml.Event]:
    mark = yaml.Mark("", 0, 0, 0, None, 0)
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            mark = yaml.Mark("", 0, mark.line + 1, 0, None, 0)
        elif token == "{":
            yield yaml.MappingStartEvent(None, None, True, mark)
        elif token == "}":
            yield yaml.MappingEndEvent(mark)
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True, mark)
        elif token == "]":
            yield yaml.SequenceEndEvent(mark)
        elif token[0] == '"':
            yield yaml.ScalarEvent(None, None, (False, True), json.loads(token), mark)
        else:
            # JSON has quotes for text, so its `null` is an empty value and never the word.
            yield yaml.ScalarEvent(None, None, (True, False), "" if token == "null" else token, mark)
