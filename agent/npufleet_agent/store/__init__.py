"""The board's store: files by their SHA-256, and the releases that are built from them.

format               the store's version
files/SHA            checked, read-only files
incoming/SHA         uploads on their way
releases/, current/, history/, undo/    see releases.py and history.py
agents/SHA.pyz       agent.pyz links to the one that last installed a release
cache/               what can be made again
"""
