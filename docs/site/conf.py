"""Sphinx's settings for the site that build.py lays out."""

project = html_title = "spool"
root_doc = "README"
extensions = ["breathe", "myst_parser"]
html_theme = "furo"
html_show_copyright = html_copy_source = False

myst_heading_anchors = 4
breathe_projects = {"spool": "../../build/reference/xml"}
breathe_default_project = "spool"
breathe_domain_by_extension = {"h": "c"}
breathe_show_include = False
toc_object_entries_show_parents = "hide"
# Every header opens the same namespace, C gives a struct and its typedef one name, and some blocks have "…" in them.
suppress_warnings = ["duplicate_declaration.c", "duplicate_declaration.cpp", "misc.highlighting_failure"]
