"""What the XML formats share: a safe parser whose elements know their lines, and a writer."""

import re
from typing import Any
from xml.etree import ElementTree

from mcmcdag.errors import InputError
from mcmcdag.formats.tables import fault, quoted

MAX_DEPTH = 100

# XML forbids or rewrites control characters, and readers strip the blanks around a label.
PLAIN = re.compile(r"(?!\s)[^\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+(?<!\s)")
_DECLARATION = re.compile(r"\A\s*+<\?xml\s[^>]*+>", re.IGNORECASE)


class Element:
    """An element of a file. Tags and attribute names match in either case, as writers vary."""

    __slots__ = ("attributes", "children", "line", "parts", "tag")

    def __init__(self, tag: str, attributes: dict[str, str], line: int) -> None:
        self.tag, self.line = tag.rpartition("}")[2], line
        self.attributes = {name.lower(): value.strip() for name, value in attributes.items()}
        self.children: list[Element] = []
        self.parts: list[str] = []

    @property
    def text(self) -> str:
        """The text directly inside, without the blanks around it."""
        return "".join(self.parts).strip()

    def get(self, name: str, default: str | None = None) -> str:
        """Return an attribute, which is required unless it has a `default`."""
        if (value := self.attributes.get(name.lower()) or default) is None:
            raise fault(self.line, f"<{self.tag}> lacks the attribute {name}")
        return value

    def all(self, *path: str) -> list["Element"]:
        """Return the elements that a path of tags leads to."""
        found = [self]
        for tag in map(str.lower, path):
            found = [child for each in found for child in each.children if child.tag.lower() == tag]
        return found

    def one(self, tag: str) -> "Element":
        """Return the child that must come exactly once."""
        if len(found := self.all(tag)) != 1:
            raise fault(self.line, f"<{self.tag}> needs one <{tag}>, but has {len(found)}")
        return found[0]

    def allow(self, *tags: str) -> None:
        """Refuse any other child, where one could change what the probabilities mean."""
        for child in self.children:
            if child.tag.lower() not in map(str.lower, tags):
                raise child.unsupported(f"the element {quoted(child.tag)} in <{self.tag}>")

    def unsupported(self, what: str) -> InputError:
        """Build the error for something that is not a table of a categorical variable."""
        remedy = "Export the model as a Bayesian network with a full table for each variable"
        return fault(self.line, f"{what} is not supported. {remedy}")


class _Builder:
    """Receives the parser's events."""

    expat: Any

    def __init__(self) -> None:
        self.open = [Element("", {}, 0)]

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        element = Element(tag, attributes, self.expat.CurrentLineNumber)
        if len(self.open) > MAX_DEPTH:
            raise fault(element.line, f"elements are nested past the limit of {MAX_DEPTH} levels")
        self.open[-1].children.append(element)
        self.open.append(element)

    def data(self, text: str) -> None:
        self.open[-1].parts.append(text)

    def end(self, tag: str) -> None:
        self.open.pop()


def parse(text: str) -> Element:
    """Return the root element. Entities are refused, and nothing outside the file is read."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import ParseError, XMLParser

    builder = _Builder()
    parser = XMLParser(target=builder)
    builder.expat = expat = parser.parser
    # A long default in a DTD would be copied into each of many short elements.
    expat.specified_attributes = True
    try:
        # The text is decoded, so only the declaration's lines still matter. XML would refuse it
        # in JavaBayes' capitals, or below the blank lines that editors leave.
        parser.feed(_DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text))
        parser.close()
    except DefusedXmlException as error:
        cause = "an entity is declared, which is refused as unsafe. Write its text in place"
        raise fault(expat.CurrentLineNumber, cause) from error
    except ParseError as error:
        cause = f"the XML is truncated or not well-formed ({str(error).partition(': line')[0]})"
        raise fault(error.position[0], f"at column {error.position[1] + 1}, {cause}") from error
    return builder.open[0].children[0]


def add(
    parent: ElementTree.Element, tag: str, text: str = "", **attributes: str
) -> ElementTree.Element:
    """Append an element to a document that is being written, and return it."""
    child = ElementTree.SubElement(parent, tag, attributes)
    child.text = text
    return child


def document(root: ElementTree.Element, comment: str) -> str:
    """Return the text of a file, with any `comment` above the root."""
    ElementTree.indent(root)
    note = f"<!-- {comment} -->\n" if comment else ""
    body = ElementTree.tostring(root, "unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{note}{body}\n'


def position(place: int) -> tuple[int, int]:
    """Lay nodes out on a grid, for the editors that would otherwise draw them in one heap."""
    return 100 + 160 * (place % 6), 60 + 120 * (place // 6)
