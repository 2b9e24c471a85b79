"""New projects: an empty one, one drafted from a file, and the demo."""

from loadstone.scaffold.draft import init
from loadstone.scaffold.editors import set_up_editors
from loadstone.scaffold.shop import Act, demo

__all__ = ["Act", "demo", "init", "set_up_editors"]
