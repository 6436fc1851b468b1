"""Changed copies of .pt2 archives."""

import json
import zipfile


def edited(source, target, suffix, change):
    """A copy of the archive with one entry changed, or dropped if `change` returns None."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            contents = change(old.read(name)) if name.endswith(suffix) else old.read(name)
            if contents is not None:
                new.writestr(name, contents)
    return target


def renamed(source, target, old, new):
    """A copy in whose graph a name is another."""
    name, other = f'"{old}"'.encode(), json.dumps(new).encode()

    def rename(text):
        assert name in text
        return text.replace(name, other)

    return edited(source, target, "models/model.json", rename)


def regraphed(source, target, change):
    """A copy after `change` has been given the graph's JSON, parsed, to alter."""

    def rewrite(text):
        change(root := json.loads(text))
        return json.dumps(root)

    return edited(source, target, "models/model.json", rewrite)
