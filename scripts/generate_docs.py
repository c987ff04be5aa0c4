"""Write the pages under docs/ that are generated from the source."""

import json
from pathlib import Path

import msgspec

from cudamend import Report
from cudamend.render.manual import catalogue


def report_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Report)}
    schema["$defs"]["Report"]["required"].insert(0, "schema")
    return json.dumps(schema, indent=2) + "\n"


PAGES = {"findings.md": catalogue, "report.schema.json": report_schema}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (Path(__file__).parent.parent / "docs" / name).write_text(page(), encoding="utf-8", newline="\n")
