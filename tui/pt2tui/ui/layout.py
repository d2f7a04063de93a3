"""Where the list, the detail and the source go."""

from textual.geometry import Region

_SIDE_BY_SIDE = 120  # columns


def arrange(
    width: int, height: int, rows: int, is_wide: bool, source_lines: int | None, zoomed: str | None
) -> dict[str, Region]:
    """`rows` is the length of the list. A pane that is left out is hidden."""
    whole, has_source = Region(0, 0, width, height), source_lines is not None
    needed = (source_lines or 0) + 1
    if zoomed == "document" and has_source:
        detail, source = whole.split_horizontal(height - min(needed, max(4, height // 4)))
        return {"detail": detail, "source": source}
    if zoomed or not rows:
        return {"detail" if zoomed == "document" else zoomed or "list": whole}
    if width >= _SIDE_BY_SIDE and not is_wide:
        listing, rest = whole.split_vertical(width * 2 // 5)
        rest = rest.shrink((0, 0, 0, 1))
    else:
        # A long list may have more of a screen that is too narrow to put anything beside it.
        most = height // 2 if width >= _SIDE_BY_SIDE else height // 3 + (0 if is_wide else 2)
        listing, rest = whole.split_horizontal(max(2, min(rows + 1, most)))
    if not has_source:
        return {"list": listing, "detail": rest}
    if width >= _SIDE_BY_SIDE and is_wide:
        detail, source = rest.split_vertical(width // 2)
        source = source.shrink((0, 0, 0, 1))
    else:
        share = rest.height // 3 if height < 30 else rest.height * 2 // 5
        detail, source = rest.split_horizontal(max(1, rest.height - min(needed, max(4, share))))
    return {"list": listing, "detail": detail, "source": source}
