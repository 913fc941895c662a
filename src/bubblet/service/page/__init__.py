"""The built-in page."""

# path: (file, media type)
FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}": (name, "text/javascript") for name in ("page.js", "requests.js", "views.js")},
}
