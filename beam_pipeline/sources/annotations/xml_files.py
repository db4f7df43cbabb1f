"""Parsing users' XML, without expanding entities."""

from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from beam_pipeline.sources.annotations.objects import BadAnnotation
from beam_pipeline.text import printable

_LINE = " line"  # no attribute of the file's own can have this name


def parsed(data: bytes) -> Element:
    """Raises BadAnnotation."""
    parser, tree = expat.ParserCreate(), TreeBuilder()

    def refuse_entity(*_: object) -> NoReturn:
        raise BadAnnotation(f"has at line {parser.CurrentLineNumber} an XML entity, and those are not expanded")

    parser.StartElementHandler = lambda tag, own: tree.start(tag, own | {_LINE: str(parser.CurrentLineNumber)})
    parser.EndElementHandler, parser.CharacterDataHandler = tree.end, tree.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise BadAnnotation(f"is not valid XML, at line {error.lineno}: {expat.ErrorString(error.code)}") from None
    except (LookupError, ValueError) as error:
        raise BadAnnotation(f"names an encoding that is not read ({printable(str(error))}). Save it as UTF-8") from None
    return tree.close()


def line_of(element: Element) -> int:
    return int(element.attrib[_LINE])
